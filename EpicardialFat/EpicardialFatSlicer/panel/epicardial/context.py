"""The context type that the sections of the Epicardial Fat panel share."""

from EpicardialFatLib.cases.task import EpicardialTask

from ...scene.epicardial.workspace import EpicardialWorkspace
from ..reading_list.context import ReadingContext

EpicardialContext = ReadingContext[EpicardialWorkspace, EpicardialTask]
