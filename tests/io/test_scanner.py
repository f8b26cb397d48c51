from hypothesis import given
from hypothesis import strategies as st

from isampler.io.delimited.scanner import MISSING, scan_integers

FIELDS = st.from_regex(r"[0-9]{1,18}|[0-9/:.é#-]{1,10}", fullmatch=True)


@given(st.lists(st.lists(FIELDS, max_size=4), max_size=8), st.sampled_from([" ", " \t ", ","]))
def test_scan_agrees_with_plain_python(rows, separator):
    data = "\n".join(separator.join(row) for row in rows).encode()
    fields = scan_integers(data, 0, 1, delimiter=separator.strip() or None)
    kept = {line: row for line, row in enumerate(rows, 1) if row and row[0][0] != "#"}
    values = [
        int(text) if text.isdigit() and len(text) <= 16 else MISSING for row in kept.values() for text in row
    ]
    assert fields.values.tolist() == values
    assert fields.lines.tolist() == list(kept)
    assert fields.widths.tolist() == [len(row) for row in kept.values()]
