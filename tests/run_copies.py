"""Copies of the shared runs, which a test may change."""

import shutil

import napari_metal_trainer as nmt
from napari_metal_trainer.core.run.folder import RunFolder


def copy_of(run, path, **changes):
    copy = nmt.Run(shutil.copytree(run.path, path))
    change_record(copy, **changes)
    return copy


def change_record(run, **changes):
    run.record.replace(**changes).save(RunFolder(run.path).record_file)


def held_out_block(run):
    return RunFolder(run.path).read_dataset().held_out[0]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
