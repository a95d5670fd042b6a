isaac_add_test(execution BinderTest.cpp DataTest.cpp LayoutTest.cpp
               LINK isaac_driver isaac_launch isaac_launcher isaac_loader isaac_serialize)
