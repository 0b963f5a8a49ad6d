import sys

from napari_metal_trainer.cli import main

sys.exit(main())
