// Sets aside what the including program may have that would harm our headers: the short macros of
// <X11/Xlib.h> and <complex.h>, and warnings that we do not write for. epilogue.h puts them back.
#pragma push_macro("Bool")
#pragma push_macro("Complex")
#pragma push_macro("I")
#pragma push_macro("None")
#undef Bool
#undef Complex
#undef I
#undef None

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wfloat-conversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
