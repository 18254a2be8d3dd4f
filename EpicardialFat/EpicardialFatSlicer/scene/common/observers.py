"""VTK observer groups, a signal for Python objects, and the life cycle of helper nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Callback = Callable[[], object]


class ObserverGroup:
    """VTK observers that are suppressed and removed together."""

    def __init__(self) -> None:
        self._observer_tags: list[tuple[Any, int]] = []
        self._suppression_depth = 0

    def add_observer(self, subject: Any, event: int | str, callback: Callback) -> None:
        """Call `callback`, without arguments, whenever the VTK object `subject` invokes `event`."""
        self._observer_tags.append(
            (subject, subject.AddObserver(event, lambda *_: self._suppression_depth or callback()))
        )

    def remove_observers(self) -> None:
        for subject, tag in self._observer_tags:
            subject.RemoveObserver(tag)
        self._observer_tags.clear()

    @contextmanager
    def suppress_callbacks(self) -> Iterator[None]:
        """Ignore events within the block, so that the owner does not react to its own changes."""
        self._suppression_depth += 1
        try:
            yield
        finally:
            self._suppression_depth -= 1


class Signal:
    """A list of callbacks without arguments, for code that cannot use Qt signals."""

    def __init__(self) -> None:
        self._callbacks: list[Callback] = []

    def connect(self, callback: Callback) -> None:
        """Call `callback` on every `emit`."""
        self._callbacks.append(callback)

    def disconnect(self, callback: Callback) -> None:
        """Stop calling `callback`, which must be connected."""
        self._callbacks.remove(callback)

    def emit(self) -> None:
        for callback in list(self._callbacks):
            callback()


@contextmanager
def batch_modifications(node: Any) -> Iterator[None]:
    """Hold back the modification events of `node` until the block exits, so that observers update once."""
    was_modifying = node.StartModify()
    try:
        yield
    finally:
        node.EndModify(was_modifying)


def add_helper_node(
    scene: Any, class_name: str, name: str, configure_node: Callable[[Any], object] | None = None
) -> Any:
    """Add a node that is hidden from editors, is not saved, and does not trigger the prompt to save the scene.

    Args:
        scene: The scene that receives the node.
        class_name: The MRML class of the node.
        name: The name of the node.
        configure_node: Called with the node before it is added to the scene.
    """
    node = scene.CreateNodeByClass(class_name)
    node.UnRegister(None)
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    if configure_node:
        configure_node(node)
    scene.AddNode(node)
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
    return node


def remove_node(node: Any) -> None:
    """Remove `node` with its storage and display nodes. Do nothing if it is None or in no scene."""
    if node is None or (scene := node.GetScene()) is None:
        return
    dependent_nodes = []
    if node.IsA("vtkMRMLDisplayableNode"):
        dependent_nodes = [node.GetStorageNode(), *map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))]
    for node_to_remove in (node, *dependent_nodes):
        if node_to_remove is not None and node_to_remove.GetScene() is not None:
            scene.RemoveNode(node_to_remove)
