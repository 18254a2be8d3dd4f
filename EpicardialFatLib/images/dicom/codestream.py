"""The image size that a compressed frame declares. A decoder allocates by this, not by Rows and Columns."""

import struct

_JPEG_START = b"\xff\xd8"
_JPEG_2000_START = b"\xff\x4f\xff\x51"  # The SOC and SIZ markers.
_JP2_SIGNATURE = b"\x00\x00\x00\x0cjP  "
_START_OF_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # 0xF7 is that of JPEG-LS.


def read_codestream_shape(frame: bytes) -> tuple[int, int, int] | None:
    """Return the row, column and component counts that the compressed `frame` declares.

    Return None for RLE, which declares none. Raises `struct.error` if `frame` is truncated.
    """
    if frame.startswith((_JPEG_2000_START, _JP2_SIGNATURE)):
        offset = frame.index(_JPEG_2000_START) + 8
        right, bottom, left, top, component_count = struct.unpack_from(">4I16xH", frame, offset)
        return bottom - top, right - left, component_count
    offset = len(_JPEG_START)
    while frame.startswith(_JPEG_START):
        offset = frame.index(b"\xff", offset)
        marker, length = struct.unpack_from(">xBH", frame, offset)
        if marker in _START_OF_FRAME_MARKERS:
            row_count, column_count, component_count = struct.unpack_from(">HHB", frame, offset + 5)
            return row_count, column_count, component_count
        offset += 1 if marker == 0xFF else 2 + length  # 0xFF is a fill byte.
    return None
