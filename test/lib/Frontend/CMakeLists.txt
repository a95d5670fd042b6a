isaac_add_test(frontend MLIR FrontendTest.cpp
               LINK isaac_dialect isaac_frontend isaac_launch isaac_stock)
