#include "ops/key.h"

_Thread_local ad_key ad_thread_key;
