#include "cache/embedded.h"

#include <string.h>

const char *ad_embedded_text(const char *name)
{
    int h = 0;
    while (strcmp(ad_embedded_names[h], name) != 0)
        h++;
    return ad_embedded_texts[h];
}
