isaac_add_library(compiler MLIR
  CanonicalText.cpp
  CapturedErrors.cpp
  Compiler.cpp
  Describe.cpp
  Gradients.cpp
  HostKernel.cpp
  Interface.cpp
  LargeStack.cpp
  Operations.cpp
  Partition.cpp
  ReadableText.cpp
  Registration.cpp
  Report.cpp
  SamplePositions.cpp
  Session.cpp
  Tools.cpp
  Workspace.cpp
  LINK -Wl,--wrap=_ZN4llvm4errsEv) # For CapturedErrors.cpp
