"""Lets a search class pass for scikit-learn's class of the same name, where being its subclass is not enough."""

from abc import ABCMeta

from sklearn import model_selection


class StandIn(ABCMeta):
    """The metaclass of the searches. It concerns those that name an `_original`, and not their subclasses.

    Such a class equals its original, so that a table by class, such as skl2onnx's converters, serves both with one
    entry. While the patch gives it the original's name, `isinstance` also accepts all that it accepted before.
    """

    def __eq__(cls, other: object) -> bool:
        return cls is other or _original_of(cls) is other

    def __hash__(cls) -> int:
        return type.__hash__(_original_of(cls))

    # These pass over ABCMeta's caches, which cannot tell equal classes apart.
    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(_meant_by(cls), subclass)

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(_meant_by(cls), instance)


def _original_of(cls: type) -> type:
    return vars(cls).get("_original", cls)


def _meant_by(cls: type) -> type:
    return _original_of(cls) if vars(model_selection).get(cls.__name__) is cls else cls
