version: 2
steps:
  - images
  - medium: {masks: {drawn_on: 58f19f4580, shape: [20, 20], dtype: '|b1', values: eJxjYMAFGKEAUwRJlJERQ5CREVMQixi6EEhwMIkR6w+sYYA1rLCGKToAANm6ARU=}}
  - invert: {musp: 1.0, calibration: {top: [1.0, 0.5], left: [1.0]}}
