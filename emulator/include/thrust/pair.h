#include "functional.h"
