"""SMILES and SDF, through RDKit. The vertices are the atoms other than hydrogen; the edges are bonds."""

import re
from collections.abc import Iterator
from typing import Any

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited.columns import find_endpoint_names, find_matching_names, get_requested_columns
from isampler.io.delimited.header import MAX_TOP_ROW_COUNT, find_layout
from isampler.io.delimited.table import Table, get_column, get_modal_width, iter_content_lines
from isampler.io.graph_builder import Record, build_from_endpoints, iter_decoded_records
from isampler.io.input_text import InputText, format_for_message

_ATOM = r"Cl|Br|[BCNOPSFIbcnops]|\[[0-9]*[A-Za-z][^\[\]\s]*\]"
_SMILES_ALPHABET = rf"(?:{_ATOM}|\*)(?:{_ATOM}|[-=#$:/\\().%0-9*])*+"
_STRUCTURE_NAME = "(canonical|isomeric)?smiles"
_TITLE_NAME = "(compound|molecule|mol|drug)?(name|id|title)|cid"


def _is_smiles(text: str) -> bool:
    """Check the syntax without RDKit: the alphabet, closed rings, and aromatic atoms only with a ring."""
    if not re.fullmatch(_SMILES_ALPHABET, text):
        return False
    digits = re.sub("[^0-9]", "", skeleton := re.sub(r"\[[^\]]*\]|Cl|Br", "C", text))
    has_short_ring = re.search(r"([0-9])[A-Za-z]?\1", skeleton) and "%" not in skeleton and len(skeleton) < 6
    has_open_ring = any(digits.count(digit) % 2 for digit in set(digits))
    return not (has_open_ring or has_short_ring or (not digits and re.search("[bcnops]", skeleton)))


def _is_smiles_column(cells: list[str]) -> bool:
    """Return True if over two thirds of `cells` are SMILES, and not all are single atoms."""
    valid = list(filter(_is_smiles, cells))
    return 3 * len(valid) > 2 * len(cells) and any(len(re.findall(_ATOM, text)) > 1 for text in valid)


def _find_smiles_names(cells: list[str]) -> list[int]:
    return find_matching_names(cells, f"{_STRUCTURE_NAME}|mol(ecule)?")


def is_smiles_table(table: Table) -> bool:
    """Return True for a table of molecules. Raise InputError if a column may be SMILES or labels."""
    sample, top = table.sample, [row.cells for row in table.sample[:MAX_TOP_ROW_COUNT]]
    if requested := get_requested_columns(table.source.options):
        return len(requested) == 1
    if any(find_endpoint_names(cells) for cells in top if not cells[0].isdigit()):
        return False
    if any("smiles" in cell.lower() and _find_smiles_names([cell]) for cells in top for cell in cells):
        return True
    rows = sample[len(sample) > 1 and not any(map(_is_smiles, top[0])) :]
    samples = [get_column(rows, column) for column in range(get_modal_width(rows))]
    if table.delimiter and _is_smiles_column(words := [text.split()[0] for text in table.sample_texts]):
        samples = [words]  # The names in a .smi file may hold commas.
    if not (columns := [column for column, cells in enumerate(samples) if _is_smiles_column(cells)]):
        return False
    has_marked_row = any(len(row.cells) > 1 and row.cells[0][1:] for row in table.iter_comment_rows())
    is_plain_list = columns == [0] and len(set(samples[0])) == len(sample) and not has_marked_row
    has_chain = any(text.lower().count("c") > 1 and len(re.findall(_ATOM, text)) > 2 for text in samples[0])
    if _find_smiles_names(top[0]) or (is_plain_list and has_chain):
        return True
    hint = "pass `format='smiles'` if the rows are molecules, or `format='edgelist'` if they are edges"
    raise InputError(f"column {columns[0] + 1} is valid SMILES; {hint}")


def read_smiles(source: InputText) -> Iterator[Graph | InputError]:
    chem = _import_rdkit()
    parameters = chem.SmilesParserParams()
    parameters.sanitize = parameters.removeHs = parameters.parseName = False

    def decode_smiles(text: str, name: str) -> Graph:
        with chem.rdBase.BlockLogs():
            if not (molecule := text and text.isascii() and chem.MolFromSmiles(text, parameters)):
                raise InputError(f"{format_for_message(text)} is not valid SMILES")
        return from_molecule(molecule, name)

    return iter_decoded_records(source, _read_smiles_records(Table(source)), decode_smiles)


def _read_smiles_records(table: Table) -> list[Record]:
    source, top = table.source, table.sample[:MAX_TOP_ROW_COUNT]
    are_valid = [_is_smiles(re.split(r"[\s,;]", text)[0]) for text in table.sample_texts]
    has_names = source.options.get("columns") or any(_find_smiles_names(row.cells) for row in top)
    if not has_names and any(are_valid[:1]) and 2 * sum(are_valid) >= len(are_valid):
        # The name in a .smi file is the rest of the line, and may hold blanks and commas.
        lines = list(iter_content_lines(source))[bool(source.header) :]
        return [Record(line, *re.split(r"[\s,;]+", text.strip(), maxsplit=1)) for line, text in lines]
    _, skipped, _, body = layout = find_layout(table, _find_smiles_names)
    may_have_header = len(body) > 1 and not skipped and source.header is None
    if may_have_header and not any(re.fullmatch(_SMILES_ALPHABET, cell) for cell in body[0].cells):
        layout = layout._replace(names=body[0].cells, body=(body := body[1:]))
    if not body:
        return []
    named = find_matching_names((schema := layout.build_schema()).names, _STRUCTURE_NAME)[:1]
    typed = [column for column, cells in enumerate(schema.samples) if _is_smiles_column(cells)]
    default = named or typed or [0] * (len(schema.samples) == 1 or not schema.names)
    counts, hint = (1, 2) if schema.requested else (1,), "pass `columns` with its name or number"
    column, *titles = schema.select_columns(default, counts, "the SMILES", hint)
    titles = (titles or find_matching_names(schema.names, _TITLE_NAME))[:1]
    return [Record(row.line, *map(row.get_cell, (column, *titles))) for row in table.iter_rows(body[0].line)]


def read_sdf(source: InputText) -> Iterator[Graph | InputError]:
    chem, records, line = _import_rdkit(), [], 1
    for block in re.split(r"(?m)^\$\$\$\$.*\n?", source.data.decode()):
        records += [Record(line, block, block.partition("\n")[0].strip())] if block.strip() else []
        line += block.count("\n") + 1

    def decode_molfile(text: str, name: str) -> Graph:
        if text.count("\nM  END") > 1:
            raise InputError("holds several molfiles; separate them by a line '$$$$'")
        with chem.rdBase.BlockLogs():
            if (molecule := chem.MolFromMolBlock(text, sanitize=False, removeHs=False)) is None:
                raise InputError("this molfile is invalid or truncated")
        return from_molecule(molecule, name)

    return iter_decoded_records(source, records, decode_molfile)


def _import_rdkit() -> Any:
    try:
        from rdkit import Chem
    except ImportError:
        raise InputError("reading molecules requires RDKit: pip install rdkit") from None
    return Chem


def from_molecule(molecule: Any, name: str = "") -> Graph:
    """Return the hydrogen-suppressed graph. An atom's label is its symbol and its number from 1."""
    atoms = [atom for atom in molecule.GetAtoms() if atom.GetAtomicNum() != 1]
    indices = {atom.GetIdx(): index for index, atom in enumerate(atoms)}
    bonds = ((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds())
    edges = [(indices[tail], indices[head]) for tail, head in bonds if tail in indices and head in indices]
    return build_from_endpoints(name, [f"{atom.GetSymbol()}{atom.GetIdx() + 1}" for atom in atoms], edges)
