# The public interface of commit cdbd6cd, printed by tests/interface.py. Never write it anew.
calls:
  N2VSettings:
    axes: {default: None, position: null}
    channels: {default: None, position: null}
    voxel_size_um: {default: None, position: null}
    files_are_planes: {default: 'False', position: null}
    minutes: {default: None, position: null}
    steps: {default: None, position: null}
    stop_early: {default: 'True', position: null}
    device: {default: '''auto''', position: null}
    layout: {default: '''auto''', position: null}
    allow_cpu_fallback: {default: 'True', position: null}
    memory_limit_gb: {default: None, position: null}
    freeze_timeout_s: {default: '30.0', position: null}
    threads: {default: None, position: null}
    seed: {default: '0', position: null}
    start_from: {default: None, position: null}
    patch: {default: None, position: null}
    batch: {default: None, position: null}
    micro_batch: {default: None, position: null}
    filters: {default: None, position: null}
    depth: {default: None, position: null}
    batch_norm: {default: None, position: null}
    optimiser: {default: None, position: null}
    learning_rate: {default: None, position: null}
    method: {default: '''n2v''', position: null}
    variant: {default: '''n2v''', position: null}
    as_planes: {default: 'False', position: null}
    blind_spot_percent: {default: None, position: null}
    replacement_radius: {default: None, position: null}
    struct_axis: {default: None, position: null}
    struct_radius: {default: '2', position: null}
  Region:
    start: {default: required, position: null}
    stop: {default: required, position: null}
    image: {default: '0', position: null}
    time: {default: None, position: null}
  Run:
    path: {default: required, position: 0}
  Run.correct:
    self: {default: required, position: 0}
    image: {default: required, position: 1}
    labels: {default: required, position: 2}
    region: {default: required, position: 3}
    on_event: {default: None, position: null}
    stop: {default: None, position: null}
  Run.events:
    self: {default: required, position: 0}
  Run.export:
    self: {default: required, position: 0}
    out: {default: required, position: 1}
    name: {default: None, position: null}
    authors: {default: (), position: null}
    license: {default: None, position: null}
    on_event: {default: None, position: null}
    stop: {default: None, position: null}
  Run.predict:
    self: {default: required, position: 0}
    image: {default: required, position: 1}
  Run.report:
    self: {default: required, position: 0}
    truth: {default: None, position: null}
  Run.review:
    self: {default: required, position: 0}
    threshold: {default: None, position: null}
    truth: {default: None, position: null}
  Source:
    data: {default: required, position: 0}
    axes: {default: None, position: 1}
    name: {default: None, position: 2}
    voxel_size_um: {default: None, position: 3}
    offset: {default: None, position: null}
    more_channels: {default: (), position: null}
    channel_names: {default: (), position: null}
    rgb: {default: 'False', position: null}
    spacing_um: {default: None, position: null}
    to_world: {default: None, position: null}
  StarDistSettings:
    axes: {default: None, position: null}
    channels: {default: None, position: null}
    voxel_size_um: {default: None, position: null}
    files_are_planes: {default: 'False', position: null}
    minutes: {default: None, position: null}
    steps: {default: None, position: null}
    stop_early: {default: 'True', position: null}
    device: {default: '''auto''', position: null}
    layout: {default: '''auto''', position: null}
    allow_cpu_fallback: {default: 'True', position: null}
    memory_limit_gb: {default: None, position: null}
    freeze_timeout_s: {default: '30.0', position: null}
    threads: {default: None, position: null}
    seed: {default: '0', position: null}
    start_from: {default: None, position: null}
    patch: {default: None, position: null}
    batch: {default: None, position: null}
    micro_batch: {default: None, position: null}
    filters: {default: None, position: null}
    depth: {default: None, position: null}
    batch_norm: {default: None, position: null}
    optimiser: {default: None, position: null}
    learning_rate: {default: None, position: null}
    method: {default: '''stardist''', position: null}
    backbone: {default: None, position: null}
    grid: {default: None, position: null}
    rays: {default: None, position: null}
    anisotropy: {default: None, position: null}
    regions: {default: (), position: null}
    split_binary_masks: {default: 'False', position: null}
  launch:
    viewer: {default: None, position: 0}
    images: {default: None, position: null}
    labels: {default: None, position: null}
  plan:
    settings: {default: required, position: 0}
    images: {default: required, position: 1}
    labels: {default: None, position: 2}
  predict:
    model: {default: required, position: 0}
    images: {default: required, position: 1}
    out: {default: required, position: null}
    overwrite: {default: 'False', position: null}
    scheduler: {default: None, position: null}
    on_event: {default: None, position: null}
    stop: {default: None, position: null}
  resume:
    run: {default: required, position: 0}
    device: {default: None, position: null}
    more_minutes: {default: None, position: null}
    on_event: {default: None, position: null}
    stop: {default: None, position: null}
  train:
    settings: {default: required, position: 0}
    images: {default: required, position: 1}
    labels: {default: None, position: 2}
    out: {default: None, position: null}
    on_event: {default: None, position: null}
    stop: {default: None, position: null}
    prepare_only: {default: 'False', position: null}
  events.Phase:
    event: {default: '''phase''', position: null}
    phase: {default: required, position: null}
  events.Planned:
    event: {default: '''planned''', position: null}
    run: {default: required, position: null}
    plan: {default: required, position: null}
  events.Started:
    event: {default: '''started''', position: null}
    attempt: {default: required, position: null}
    step: {default: '0', position: null}
  events.Placement:
    event: {default: '''placement''', position: null}
    device: {default: required, position: null}
    convolutions: {default: required, position: null}
    on_gpu: {default: required, position: null}
  events.Step:
    event: {default: '''step''', position: null}
    step: {default: required, position: null}
    loss: {default: required, position: null}
    fraction: {default: required, position: null}
    seconds: {default: required, position: null}
    seconds_left: {default: required, position: null}
  events.Validation:
    event: {default: '''validation''', position: null}
    step: {default: required, position: null}
    loss: {default: required, position: null}
    best: {default: required, position: null}
  events.Flattened:
    event: {default: '''flattened''', position: null}
    step: {default: required, position: null}
    best_step: {default: required, position: null}
  events.Preview:
    event: {default: '''preview''', position: null}
    step: {default: required, position: null}
    sample: {default: required, position: null}
    origin: {default: required, position: null}
    image: {default: required, position: null}
    result: {default: required, position: null}
  events.Checkpoint:
    event: {default: '''checkpoint''', position: null}
    step: {default: required, position: null}
    fraction: {default: required, position: null}
    file: {default: required, position: null}
  events.Usage:
    event: {default: '''usage''', position: null}
    memory_bytes: {default: required, position: null}
    busy_cores: {default: required, position: null}
    cores: {default: required, position: null}
  events.Progress:
    event: {default: '''progress''', position: null}
    done: {default: required, position: null}
    total: {default: required, position: null}
    message: {default: '''''', position: null}
  events.Fallback:
    event: {default: '''fallback''', position: null}
    step: {default: required, position: null}
    kind: {default: required, position: null}
    message: {default: required, position: null}
  events.Notice:
    event: {default: '''notice''', position: null}
    message: {default: required, position: null}
    offer_minutes: {default: None, position: null}
  events.Ended:
    event: {default: '''ended''', position: null}
    status: {default: required, position: null}
    message: {default: required, position: null}
    scores: {default: None, position: null}
  events.Result:
    event: {default: '''result''', position: null}
    value: {default: required, position: null}
  events.Crash:
    event: {default: '''crash''', position: null}
    error: {default: required, position: null}
    message: {default: required, position: null}
    kind: {default: None, position: null}
  events.ignore:
    event: {default: required, position: 0}
  events.parse_event:
    line: {default: required, position: 0}
attributes:
  CancelledError: [CancelledError, Exception, TrainerError]
  EngineError: [EngineError, Exception, TrainerError]
  InputError: [Exception, InputError, TrainerError, ValueError]
  N2VSettings: [load, replace, save]
  Region: [load, replace, save]
  Run: [correct, events, export, has_model, model_path, predict, record, report, review, scores, status]
  Source: [axes, channel_names, more_channels, name, offset, rgb, spacing_um, to_world, voxel_size_um]
  StarDistSettings: [load, replace, save]
  TrainerError: [Exception, TrainerError]
  events.Phase: [load, replace, save]
  events.Planned: [load, replace, save]
  events.Started: [load, replace, save]
  events.Placement: [load, replace, save]
  events.Step: [load, replace, save]
  events.Validation: [load, replace, save]
  events.Flattened: [load, replace, save]
  events.Preview: [load, replace, save]
  events.Checkpoint: [load, replace, save]
  events.Usage: [load, replace, save]
  events.Progress: [load, replace, save]
  events.Fallback: [load, replace, save]
  events.Notice: [load, replace, save]
  events.Ended: [load, replace, save]
  events.Result: [load, replace, save]
  events.Crash: [load, replace, save]
commands:
  demo:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    --minutes: {values: null, required: false, choices: null}
    --out: {values: null, required: false, choices: null}
    --no-window: {values: 0, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  inspect:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0: {values: null, required: true, choices: null}
    --axes: {values: null, required: false, choices: null}
    --files-are-planes: {values: 0, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  plan:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0:
      values: null
      required: true
      choices: [stardist, n2v]
    --images: {values: +, required: true, choices: null}
    --labels: {values: +, required: false, choices: null}
    --axes: {values: null, required: false, choices: null}
    --channel: {values: null, required: false, choices: null}
    --files-are-planes: {values: 0, required: false, choices: null}
    --minutes: {values: null, required: false, choices: null}
    --steps: {values: null, required: false, choices: null}
    --no-early-stop: {values: 0, required: false, choices: null}
    --from: {values: null, required: false, choices: null}
    --seed: {values: null, required: false, choices: null}
    --settings: {values: null, required: false, choices: null}
    --device: {values: null, required: false, choices: null}
    --layout:
      values: null
      required: false
      choices: [auto, native, folded]
    --memory-limit: {values: null, required: false, choices: null}
    --freeze-timeout: {values: null, required: false, choices: null}
    --no-cpu-fallback: {values: 0, required: false, choices: null}
    --patch: {values: null, required: false, choices: null}
    --batch: {values: null, required: false, choices: null}
    --grid: {values: null, required: false, choices: null}
    --filters: {values: null, required: false, choices: null}
    --backbone:
      values: null
      required: false
      choices: [unet, resnet]
    --json: {values: 0, required: false, choices: null}
  train:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0:
      values: null
      required: true
      choices: [stardist, n2v]
    --images: {values: +, required: true, choices: null}
    --labels: {values: +, required: false, choices: null}
    --axes: {values: null, required: false, choices: null}
    --channel: {values: null, required: false, choices: null}
    --files-are-planes: {values: 0, required: false, choices: null}
    --minutes: {values: null, required: false, choices: null}
    --steps: {values: null, required: false, choices: null}
    --no-early-stop: {values: 0, required: false, choices: null}
    --from: {values: null, required: false, choices: null}
    --seed: {values: null, required: false, choices: null}
    --settings: {values: null, required: false, choices: null}
    --device: {values: null, required: false, choices: null}
    --layout:
      values: null
      required: false
      choices: [auto, native, folded]
    --memory-limit: {values: null, required: false, choices: null}
    --freeze-timeout: {values: null, required: false, choices: null}
    --no-cpu-fallback: {values: 0, required: false, choices: null}
    --patch: {values: null, required: false, choices: null}
    --batch: {values: null, required: false, choices: null}
    --grid: {values: null, required: false, choices: null}
    --filters: {values: null, required: false, choices: null}
    --backbone:
      values: null
      required: false
      choices: [unet, resnet]
    --out: {values: null, required: true, choices: null}
    --prepare-only: {values: 0, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  resume:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0: {values: null, required: true, choices: null}
    --device: {values: null, required: false, choices: null}
    --more-minutes: {values: null, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  review:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0: {values: null, required: true, choices: null}
    --threshold: {values: null, required: false, choices: null}
    --truth: {values: null, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  export:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0: {values: null, required: true, choices: null}
    --out: {values: null, required: true, choices: null}
    --name: {values: null, required: false, choices: null}
    --author: {values: null, required: false, choices: null}
    --license: {values: null, required: false, choices: null}
  predict:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    argument 0: {values: null, required: true, choices: null}
    --images: {values: +, required: true, choices: null}
    --axes: {values: null, required: false, choices: null}
    --channel: {values: null, required: false, choices: null}
    --voxel-size: {values: null, required: false, choices: null}
    --files-are-planes: {values: 0, required: false, choices: null}
    --out: {values: null, required: true, choices: null}
    --overwrite: {values: 0, required: false, choices: null}
    --rescale: {values: 0, required: false, choices: null}
    --threshold: {values: null, required: false, choices: null}
    --device: {values: null, required: false, choices: null}
    --layout:
      values: null
      required: false
      choices: [auto, native, folded]
    --memory-limit: {values: null, required: false, choices: null}
    --freeze-timeout: {values: null, required: false, choices: null}
    --no-cpu-fallback: {values: 0, required: false, choices: null}
    --threads: {values: null, required: false, choices: null}
    --scheduler: {values: null, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  doctor:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    --json: {values: 0, required: false, choices: null}
  setup:
    -h: {values: 0, required: false, choices: null}
    --help: {values: 0, required: false, choices: null}
    --cuda: {values: 0, required: false, choices: null}
manifest: [napari-metal-trainer.dock, napari-metal-trainer.nuclei, napari-metal-trainer.noisy_stack, nuclei,
  noisy_stack, Segment or denoise]
