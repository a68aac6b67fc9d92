/* The table of interned labels: see labels.h. */
#include "base/labels.h"

#include <search.h>
#include <string.h>

typedef struct ad_label {
    const char *text; /* follows this struct in memory */
    uint32_t index;
} ad_label;

static int compare(const void *a, const void *b)
{
    return strcmp(((const ad_label *)a)->text, ((const ad_label *)b)->text);
}

ad_status ad_labels_add(ad_labels *labels, const char *text, uint32_t *index)
{
    ad_label *const *known = tfind(&(ad_label){.text = text}, &labels->tree, compare);
    if (known || !*text) {
        *index = known ? (*known)->index : 0;
        return AD_OK;
    }
    if (labels->list.count + 1 >= 1 << AD_LABEL_BITS)
        return ad_fail(AD_ERROR_LIMIT, "more than %d different labels; use some of them again",
                       (1 << AD_LABEL_BITS) - 1);
    const size_t size = strlen(text) + 1;
    ad_label *label = malloc(sizeof *label + size);
    if (label)
        *label = (ad_label){memcpy(label + 1, text, size), (uint32_t)labels->list.count + 1};
    if (!label || !ad_vector_reserve(&labels->list, label->index) ||
        !tsearch(label, &labels->tree, compare)) {
        free(label);
        return ad_fail_memory();
    }
    labels->list.items[labels->list.count++] = label;
    *index = label->index;
    return AD_OK;
}

const char *ad_labels_text(const ad_labels *labels, size_t index)
{
    if (index > labels->list.count)
        return NULL;
    return index ? labels->list.items[index - 1]->text : "";
}

void ad_labels_clear(ad_labels *labels)
{
    tdestroy(labels->tree, free);
    free(labels->list.items);
    *labels = (ad_labels){0};
}
