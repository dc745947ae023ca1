"""Writes small Outlook messages, by Microsoft's specifications MS-CFB and MS-OXMSG."""

import struct

SECTOR = 512
END_OF_CHAIN = 0xFFFFFFFE
FREE = 0xFFFFFFFF
TABLE_SECTOR = 0xFFFFFFFD
# The types of properties.
NUMBER = 0x03
CODE_PAGE_TEXT = 0x1E
UNICODE_TEXT = 0x1F
BINARY = 0x102


def message(properties):
    """Returns a .msg file. `properties` has each value by its number and its type."""
    listing = bytes(32)
    streams = {}
    for (number, kind), value in properties.items():
        content = value.encode("utf-16-le") if kind == UNICODE_TEXT else value
        listing += struct.pack("<HHIQ", kind, number, 6, value if kind == NUMBER else len(content))
        if kind != NUMBER:
            streams[f"__substg1.0_{number:04X}{kind:04X}"] = content
    return compound_file(streams | {"__properties_version1.0": listing})


def compound_file(streams):
    """Lays short streams out in 64-byte pieces, after the two tables of chains and the directory."""
    names = sorted(streams, key=lambda name: (len(name), name.upper()))
    pieces = b""
    piece_chains = []
    entries = b""
    for index, name in enumerate(names, start=1):
        right = index + 1 if index < len(names) else FREE
        entries += entry(name, 2, right, FREE, len(piece_chains), len(streams[name]))
        pieces += padded(streams[name], 64)
        piece_chains += chain(len(piece_chains), len(pieces) // 64)
    first_of_pieces = 2 + len(padded(bytes(128) + entries, SECTOR)) // SECTOR
    directory = entry("Root Entry", 5, FREE, 1, first_of_pieces, len(pieces)) + entries
    end = first_of_pieces + len(padded(pieces, SECTOR)) // SECTOR
    chains = [TABLE_SECTOR, END_OF_CHAIN, *chain(2, first_of_pieces), *chain(first_of_pieces, end)]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(16) + struct.pack("<5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<9I", 0, 1, 2, 0, 4096, 1, 1, END_OF_CHAIN, 0) + table([0], 109)
    return header + table(chains) + table(piece_chains) + padded(directory, SECTOR) + padded(pieces, SECTOR)


def entry(name, kind, right, child, start, size):
    fields = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, FREE, right, child, start, size)
    return struct.pack("<64sHBB3I36xIQ", *fields)


def chain(start, end):
    return [*range(start + 1, end), END_OF_CHAIN]


def table(numbers, length=SECTOR // 4):
    return struct.pack(f"<{length}I", *numbers, *[FREE] * (length - len(numbers)))


def padded(content, unit):
    return content + bytes(-len(content) % unit)
