// Puts back what prologue.h set aside.
#pragma GCC diagnostic pop

#pragma pop_macro("Bool")
#pragma pop_macro("Complex")
#pragma pop_macro("I")
#pragma pop_macro("None")
