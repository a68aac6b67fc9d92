/* Intrusive lists from which an item can be removed in constant time. An item has two fields: one
 * points at the next item, and the other, its back link, at the pointer that points at the item.
 * The macros take the names of these fields, and evaluate their other arguments several times. */
#ifndef AD_VIEW_STATE_LIST_H
#define AD_VIEW_STATE_LIST_H

#include <stddef.h>

/* Puts the item at the front of the list whose first item is *head. */
#define AD_LIST_PUSH(head, item, next, link)                                                       \
    do {                                                                                           \
        (item)->next = *(head);                                                                    \
        if ((item)->next)                                                                          \
            (item)->next->link = &(item)->next;                                                    \
        (item)->link = (head);                                                                     \
        *(head) = (item);                                                                          \
    } while (0)

/* Takes the item off its list. An item that is on none, whose back link is NULL, is ignored. */
#define AD_LIST_REMOVE(item, next, link)                                                           \
    do {                                                                                           \
        if (!(item)->link)                                                                         \
            break;                                                                                 \
        *(item)->link = (item)->next;                                                              \
        if ((item)->next)                                                                          \
            (item)->next->link = (item)->link;                                                     \
        (item)->link = NULL;                                                                       \
    } while (0)

#endif
