#!/usr/bin/env bash
# Has LibreOffice write the sample files in this folder from the three sources beside them. Version 7.4 wrote them last.
set -euo pipefail
cd "$(dirname "$0")"
for format in docx odt rtf; do soffice --headless --convert-to "$format" letter.fodt; done
for format in xlsx xls ods; do soffice --headless --convert-to "$format" tickets.fods; done
soffice --headless --convert-to pptx talk.fodp
