name: napari-metal-trainer
display_name: Metal Trainer
visibility: public
categories: [Segmentation, Image Processing, Annotation]
contributions:
  commands:
    - id: napari-metal-trainer.dock
      title: Train StarDist or Noise2Void
      python_name: napari_metal_trainer.widget.dock:TrainerDock
    - id: napari-metal-trainer.nuclei
      title: Open simulated nuclei with labels
      python_name: napari_metal_trainer.widget.viewer.samples:nuclei
    - id: napari-metal-trainer.noisy_stack
      title: Open a simulated noisy stack
      python_name: napari_metal_trainer.widget.viewer.samples:noisy_stack
    - id: napari-metal-trainer.reader
      title: Open an image with its axes and voxel size
      python_name: napari_metal_trainer.widget.viewer.reader:reader_for
  readers:
    - command: napari-metal-trainer.reader
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.tf8", "*.lsm", "*.stk", "*.nd2", "*.lif", "*.czi",
         "*.ims", "*.h5", "*.hdf5", "*.zarr"]
  widgets:
    - command: napari-metal-trainer.dock
      display_name: Segment or denoise
  sample_data:
    - command: napari-metal-trainer.nuclei
      key: nuclei
      display_name: Simulated nuclei with labels (3D)
    - command: napari-metal-trainer.noisy_stack
      key: noisy_stack
      display_name: Simulated noisy stack (3D)
  menus:
    napari/layers/segment:
      - command: napari-metal-trainer.dock
    napari/layers/filter:
      - command: napari-metal-trainer.dock
