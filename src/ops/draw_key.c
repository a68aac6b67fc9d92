/* Each thread's key for random draws, which draw_key.h describes. */
#include "ops/draw_key.h"

_Thread_local ad_draw_key ad_thread_draw_key;
