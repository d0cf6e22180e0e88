"""The pickled form of a search: small, and without inner classes, which a later release may move."""

from typing import Any

from foldwise._old_pickles import upgraded_state
from foldwise.analysis.table import Failure, RepeatedWarning
from foldwise.assessment.dependence import RowStructure
from foldwise.assessment.row_hashes import RowHashes
from foldwise.search.splits import pack_splits

_AS_DICTS = {"failures_": Failure, "warnings_": RepeatedWarning}


def pack_state(attributes: dict[str, Any]) -> dict[str, Any]:
    state = dict(attributes)
    if (splits := state.pop("splits_", None)) and "_packed_splits" not in state:
        state["_packed_splits"] = pack_splits(splits, state["record_"]["data"]["rows"])
    if row_hashes := state.pop("_row_hashes", None):
        state["_packed_rows"] = row_hashes.pack()
    if dependence := state.pop("_dependence", None):
        state["_packed_dependence"] = dependence.pack()
    return state | {name: [vars(each) for each in state[name]] for name in _AS_DICTS if name in state}


def unpack_state(state: dict[str, Any]) -> dict[str, Any]:
    attributes = upgraded_state(state)
    if packed_rows := attributes.pop("_packed_rows", None):
        attributes["_row_hashes"] = RowHashes.unpack(packed_rows)
    if packed_dependence := attributes.pop("_packed_dependence", None):
        attributes["_dependence"] = RowStructure.unpack(packed_dependence)
    for name in _AS_DICTS.keys() & attributes.keys():
        attributes[name] = [_AS_DICTS[name](**each) for each in attributes[name]]
    return attributes
