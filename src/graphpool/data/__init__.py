"""Files and Hub ids in, checked texts and labels out."""
