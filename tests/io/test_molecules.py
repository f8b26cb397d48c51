import io

import pytest
from io_helpers import count_sets, read_text

from isampler.errors import InputError
from isampler.io import read_graphs

Chem = pytest.importorskip("rdkit.Chem")


def summarize_graphs(text, **options):
    results = read_graphs(io.BytesIO(text.encode()), **options)
    return [
        (result.name,) if isinstance(result, InputError) else (result.name, result.vertex_count, result.edges)
        for result in results
    ]


def test_merrifield_simmons_indices():
    assert count_sets("c1ccccc1 benzene\n") == 18
    assert count_sets("c1ccc2ccccc2c1\n") == 114


def test_hydrogens_are_omitted():
    assert read_text("[2H]OC([H])([H])C", format="smiles").labels == ["O2", "C3", "C6"]


def test_records_are_named_and_fail_independently(capfd):
    text = "CCO ethanol\nC1CC\nCC(=O)O acetic acid\nClCCCl 1,2-dichloroethane\n"
    expected = [("ethanol", 3, 2), ("stdin:2",), ("acetic acid", 4, 3), ("1,2-dichloroethane", 4, 3)]
    assert summarize_graphs(text) == expected
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text", ["Name;SMILES\nethanol;CCO\n", "CCO,ethanol\n", "smiles name\nCCO ethanol\n"]
)
def test_tables_of_molecules(text):
    assert summarize_graphs(text) == [("ethanol", 3, 2)]


def test_sdf_records_are_read():
    molecule = Chem.AddHs(Chem.MolFromSmiles("C1CC1O"))
    unnamed = Chem.MolToMolBlock(molecule)
    molecule.SetProp("_Name", "cyclopropanol")
    text = "$$$$\n".join([Chem.MolToMolBlock(molecule), unnamed, unnamed[:200]])
    assert summarize_graphs(text) == [("cyclopropanol", 4, 4), ("stdin:2", 4, 4), ("stdin:3",)]
