/* The text of headers that generated code includes, built into the library so that compiling at run
 * time needs no installed file. A folder's meson.build runs embed.py to define its set. */
#ifndef AD_BASE_CACHE_EMBEDDED_H
#define AD_BASE_CACHE_EMBEDDED_H

/* A set of headers, with a name and a text for each. */
typedef struct ad_embedded {
    int count;
    const char *const *names; /* as in #include */
    const char *const *texts;
} ad_embedded;

#endif
