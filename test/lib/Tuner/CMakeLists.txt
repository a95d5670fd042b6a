isaac_add_test(tuner ClimberTest.cpp ReferenceTest.cpp StoreTest.cpp LINK isaac_internals isaac_cuda)
