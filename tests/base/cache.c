/* The bounded in-memory cache. */
#include "base/cache/cache.h"
#include "support/check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct thing {
    ad_cache_entry entry;
    int number;
} thing;

static ad_cache things;
static atomic_int alive;

static void destroy(void *entry)
{
    alive--;
    free(entry);
}

static ad_hash key_of(int number)
{
    return ad_hash_add((ad_hash){0}, &number, sizeof number);
}

static thing *add_under(ad_hash key, int number)
{
    thing *made = malloc(sizeof *made);
    if (!made)
        abort();
    made->number = number;
    alive++;
    return ad_cache_add(&things, key, &made->entry, destroy);
}

static thing *get(int number)
{
    thing *found = ad_cache_find(&things, key_of(number));
    return found ? found : add_under(key_of(number), number);
}

static void use(int number)
{
    ad_cache_release(&get(number)->entry);
}

/* Counts as a use. */
static bool is_cached(int number)
{
    thing *found = ad_cache_find(&things, key_of(number));
    if (!found)
        return false;
    cr_assert_eq(found->number, number);
    ad_cache_release(&found->entry);
    return true;
}

static void expect_clearing_to_free_all(void)
{
    ad_cache_clear(&things, destroy);
    cr_expect_eq(alive, 0);
}

TEST(cache, the_least_recently_used_entry_is_evicted)
{
    things.capacity = 3;
    for (int number = 0; number < 3; number++)
        use(number);
    use(0);
    use(3);
    cr_expect_eq(alive, 3);
    cr_expect_not(is_cached(1));
    cr_expect(is_cached(0) && is_cached(2) && is_cached(3));
    expect_clearing_to_free_all();
    cr_expect_not(is_cached(0));
}

TEST(cache, an_entry_stays_until_its_last_reference_is_dropped_and_another_is_added)
{
    things.capacity = 1;
    thing *held = get(-1);
    ad_cache_retain(&held->entry);
    ad_cache_release(&held->entry);
    for (int number = 0; number < 10; number++)
        use(number);
    cr_expect(is_cached(-1));
    ad_cache_release(&held->entry);
    cr_expect_eq(alive, 2);
    use(10);
    cr_expect_eq(alive, 1);
    cr_expect_not(is_cached(-1));
    expect_clearing_to_free_all();
}

TEST(cache, evictions_lose_no_other_entry)
{
    things.capacity = 300;
    for (int number = 0; number < 5000; number++)
        use(number);
    for (int number = 0; number < 5000; number++)
        cr_assert_eq(is_cached(number), number >= 4700, "entry %d", number);
    expect_clearing_to_free_all();
}

TEST(cache, keys_that_differ_only_in_their_high_word_are_distinct)
{
    things.capacity = 50;
    for (int number = 0; number < 100; number++) {
        const ad_hash key = {.high = (uint64_t)number, .low = UINT64_MAX};
        ad_cache_release(&add_under(key, number)->entry);
    }
    for (int number = 0; number < 100; number++) {
        thing *found =
            ad_cache_find(&things, (ad_hash){.high = (uint64_t)number, .low = UINT64_MAX});
        cr_assert_eq(found ? found->number : -1, number >= 50 ? number : -1);
        if (found)
            ad_cache_release(&found->entry);
    }
    expect_clearing_to_free_all();
}

TEST(cache, of_two_additions_under_one_key_the_first_is_kept)
{
    things.capacity = 8;
    thing *first = add_under(key_of(1), 1), *second = add_under(key_of(1), 2);
    cr_expect_eq(second, first);
    cr_expect_eq(second->number, 1);
    cr_expect_eq(alive, 1);
    ad_cache_release(&first->entry);
    ad_cache_release(&second->entry);
    expect_clearing_to_free_all();
}

TEST(cache, without_a_capacity_nothing_is_evicted)
{
    for (int number = 0; number < 1000; number++)
        use(number);
    for (int number = 0; number < 1000; number++)
        cr_assert(is_cached(number), "entry %d", number);
    expect_clearing_to_free_all();
}

enum {
    THREADS = 4
};

static atomic_bool stop;
static atomic_int mix_ups;

static void *churn(void *unused)
{
    for (int turn = 0; turn < 20000 || !stop; turn++) {
        const int number = turn % 23;
        thing *found = get(number);
        mix_ups += found->number != number;
        ad_cache_release(&found->entry);
    }
    return unused;
}

static void churn_on_threads(void)
{
    stop = true;
    pthread_t threads[THREADS];
    for (size_t t = 0; t < COUNT(threads); t++)
        cr_assert_eq(pthread_create(&threads[t], NULL, churn, NULL), 0);
    for (size_t t = 0; t < COUNT(threads); t++)
        cr_assert_eq(pthread_join(threads[t], NULL), 0);
    cr_expect_eq(mix_ups, 0);
}

TEST(cache, threads_share_entries_while_others_are_evicted)
{
    things.capacity = 16;
    churn_on_threads();
    cr_expect_leq(alive, 16 + THREADS);
    expect_clearing_to_free_all();
}

TEST(cache, threads_search_a_cache_without_a_capacity_while_it_grows)
{
    churn_on_threads();
    cr_expect_eq(alive, 23);
    expect_clearing_to_free_all();
}

static void *hit(void *unused)
{
    while (!stop)
        use(0);
    return unused;
}

TEST(cache, a_child_can_use_a_cache_that_another_thread_was_using_at_the_fork)
{
    things.capacity = 16;
    use(0);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, hit, NULL), 0);
    for (int round = 0; round < 50; round++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(ad_cache_find(&things, key_of(0)) ? EXIT_SUCCESS : EXIT_FAILURE);
        }
        int outcome = -1;
        cr_assert_eq(waitpid(child, &outcome, 0), child);
        cr_assert_eq(outcome, 0);
    }
    stop = true;
    cr_assert_eq(pthread_join(thread, NULL), 0);
    expect_clearing_to_free_all();
}
