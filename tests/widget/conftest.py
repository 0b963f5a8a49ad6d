"""A real viewer with the dock open, and a user who works it."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QDialog

import napari_metal_trainer as nmt
from napari_metal_trainer.supervisor.machine.hardware import probe
from napari_metal_trainer.widget.ui.preferences import prefer
from napari_metal_trainer.widget.ui.tasks import stop_everything

PATIENCE_MS = 150_000


class User:
    def __init__(self, qtbot, dock, starter):
        self.qtbot, self.dock, self.viewer = qtbot, dock, dock.viewer
        self.tab = dock.show_tab("Train")
        self.form, self.page = self.tab.form, self.tab.page
        if not starter:
            self.form.options.choose_start(None)

    @property
    def guide(self):
        return self.form.footer.guide.text()

    @property
    def findings(self):
        return " ".join(card.message.text() for card in self.form.findings.list.cards)

    @property
    def dialog(self):
        (shown,) = (d for d in self.dock.findChildren(QDialog) if d.isVisible())
        return shown

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def settle(self):
        self.qtbot.wait(20)
        self.wait(lambda: not self.form.checker.busy and self.form.machine.hardware)

    def buttons(self, text, within=None):
        found = (within or self.dock).findChildren(QAbstractButton)
        return [button for button in found if button.text() == text and button.isVisible()]

    def click(self, text, within=None):
        self.qtbot.wait(10)
        button = self.buttons(text, within)[0]
        assert button.isEnabled(), f"{text} is disabled: {self.guide}"
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def pick(self, selector, text):
        index = selector.native.findText(text, Qt.MatchFlag.MatchStartsWith)
        assert index >= 0
        selector.native.setCurrentIndex(index)

    def override(self, name, text):
        self.form.advanced.toggle.setChecked(True)
        edit = self.form.advanced.lines[name].editor.native
        edit.selectAll()
        self.qtbot.keyClick(edit, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(edit, text)
        self.qtbot.keyClick(edit, Qt.Key.Key_Return)

    def train(self, **settings):
        self.form.draft.change(filters=4, device="cpu", **settings)
        self.settle()
        self.click("Train")

    def wait_for_the_end(self):
        self.wait(lambda: not self.tab.task.busy)


@pytest.fixture(scope="session")
def probed(scratch_home):
    """Otherwise each dock would start an engine to look for GPUs."""
    probe()


@pytest.fixture
def open_dock(qtbot, probed, tmp_path):
    """Opens a new viewer with the dock, and returns its user."""
    import napari

    viewers = []

    def open_one(starter=False, **data):
        viewers.append(viewer := napari.Viewer())
        return User(qtbot, nmt.launch(viewer, **data), starter)

    prefer(runs_folder=tmp_path / "runs", unfinished=None)
    yield open_one
    for viewer in viewers:
        viewer.close()
    stop_everything()
    prefer(runs_folder=None, unfinished=None)


@pytest.fixture
def user(open_dock):
    return open_dock()
