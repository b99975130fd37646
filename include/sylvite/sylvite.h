// The whole of Sylvite's language.
#pragma once

#include "sylvite/boundary_conditions.h"
#include "sylvite/callable.h"
#include "sylvite/evaluate.h"
#include "sylvite/func.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"
