"""Writes small quantised checkpoints, each with the floats that its own library decodes from it.

`make fixtures-quantized` runs it, on Linux.

The seed sets the values, shapes, group sizes and names. Each folder of OUT is a checkpoint, with:

    expected.npz  one float32 array for every logical tensor, quantised or not
    case.json     {"scheme", "about", "writer", "oracle", "open", "exact",
                   "tensors": {name: {"shape", "quantized"}}}

`open` is the path to open, from the folder. `tensors` is the whole logical listing. `exact` says
that a reader must give the library's bits, the sign of zero included. Otherwise `max_ulp` is 0
where only the signs of zeros differ, and `tolerance` bounds the error as a share of the largest
value. `formulas.py`, which uses NumPy alone, checks each case that states no precision of its own.

A checkpoint that must be refused has no expected.npz, and its case.json is
{"scheme", "about", "open", "expect": "error", "tensor", "mentions"}: opening it or reading
`tensor` as floats must fail, with a message that holds every string in `mentions`. It is damaged,
unless its scheme is `unknown`.
"""
