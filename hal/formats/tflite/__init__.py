"""LiteRT's `.tflite` files.

Reading: `parsing` turns bytes into `contents`, by the `schema`, and `reader` turns those into a
model, one `step` for each operator. Writing: `writer` fills a `draft`, and `packing` turns it into
bytes. Both go by the table in `builtins`; its exceptions are `rewrites` and `layers` on the way in,
and `translations` on the way out.
"""
