version: v2
breaking:
  # Generated code must keep compiling, as well as old agents keep being understood.
  use: [FILE]
