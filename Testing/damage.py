"""For property-based tests of readers: a good file's bytes, as accidents leave them."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
_HEADER_BYTES = 700
_TELLING_BYTES = st.sampled_from(b"\0\xff\x7f\x80 \n-09.") | st.integers(0, 255)


@st.composite
def damaged(draw, content):
    """A few runs of bytes changed, lost or doubled, more often in the header; and sometimes the end cut off."""
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        last = len(content) - 1
        place = draw(st.integers(0, min(last, _HEADER_BYTES)) | st.integers(0, last))
        patch = bytes(draw(st.lists(_TELLING_BYTES, min_size=1, max_size=4)))
        content[place : place + draw(st.sampled_from([len(patch), len(patch), 0, 8]))] = patch
    return bytes(content[: draw(st.none() | st.none() | st.integers(0, len(content)))])
