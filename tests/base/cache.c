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
static atomic_int alive, waits;

static void destroy(void *entry)
{
    alive--;
    free(entry);
}

static ad_hash key_of(int number)
{
    return ad_hash_add((ad_hash){0}, &number, sizeof number);
}

static thing *add_under(ad_hash key, int number, const ad_cache_policy *policy)
{
    thing *made = malloc(sizeof *made);
    if (!made)
        abort();
    made->number = number;
    alive++;
    return ad_cache_add(&things, policy, key, &made->entry);
}

static thing *get(int number, size_t capacity)
{
    const ad_cache_policy policy = {.capacity = capacity, .destroy = destroy};
    thing *found = ad_cache_find(&things, key_of(number));
    return found ? found : add_under(key_of(number), number, &policy);
}

static void use(int number, size_t capacity)
{
    ad_cache_release(&get(number, capacity)->entry);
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
    for (int number = 0; number < 3; number++)
        use(number, 3);
    use(0, 3);
    use(3, 3);
    cr_expect_eq(alive, 3);
    cr_expect_not(is_cached(1));
    cr_expect(is_cached(0) && is_cached(2) && is_cached(3));
    expect_clearing_to_free_all();
    cr_expect_not(is_cached(0));
}

TEST(cache, an_entry_stays_until_its_last_reference_is_dropped_and_another_is_added)
{
    thing *held = get(-1, 1);
    ad_cache_retain(&held->entry);
    ad_cache_release(&held->entry);
    for (int number = 0; number < 10; number++)
        use(number, 1);
    cr_expect(is_cached(-1));
    ad_cache_release(&held->entry);
    cr_expect_eq(alive, 2);
    use(10, 1);
    cr_expect_eq(alive, 1);
    cr_expect_not(is_cached(-1));
    expect_clearing_to_free_all();
}

TEST(cache, evictions_lose_no_other_entry)
{
    for (int number = 0; number < 5000; number++)
        use(number, 300);
    for (int number = 0; number < 5000; number++)
        cr_assert_eq(is_cached(number), number >= 4700, "entry %d", number);
    expect_clearing_to_free_all();
}

TEST(cache, keys_that_differ_only_in_their_high_word_are_distinct)
{
    const ad_cache_policy policy = {.capacity = 50, .destroy = destroy};
    for (int number = 0; number < 100; number++) {
        const ad_hash key = {.high = (uint64_t)number, .low = UINT64_MAX};
        ad_cache_release(&add_under(key, number, &policy)->entry);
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
    const ad_cache_policy policy = {.capacity = 8, .destroy = destroy};
    thing *first = add_under(key_of(1), 1, &policy), *second = add_under(key_of(1), 2, &policy);
    cr_expect_eq(second, first);
    cr_expect_eq(second->number, 1);
    cr_expect_eq(alive, 1);
    ad_cache_release(&first->entry);
    ad_cache_release(&second->entry);
    expect_clearing_to_free_all();
}

static void count_wait(void)
{
    cr_expect_eq(alive, 9, "an entry was destroyed before the wait");
    cr_expect_not(is_cached(-1)); /* which would hang if the lock were held */
    waits++;
}

TEST(cache, extra_evictions_share_one_wait)
{
    const ad_cache_policy policy = {
        .capacity = 8, .destroy = destroy, .extra_evictions = 3, .before_evicting = count_wait};
    for (int number = 0; number < 12; number++)
        ad_cache_release(&add_under(key_of(number), number, &policy)->entry);
    cr_expect_eq(waits, 1);
    cr_expect(!is_cached(3) && is_cached(4));
    expect_clearing_to_free_all();
}

static atomic_bool stop;
static atomic_int mix_ups;

static void *churn(void *unused)
{
    for (int turn = 0; turn < 20000 || !stop; turn++) {
        const int number = turn % 23;
        thing *found = get(number, 16);
        mix_ups += found->number != number;
        ad_cache_release(&found->entry);
    }
    return unused;
}

TEST(cache, threads_share_entries_while_others_are_evicted)
{
    stop = true;
    pthread_t threads[4];
    for (size_t t = 0; t < COUNT(threads); t++)
        cr_assert_eq(pthread_create(&threads[t], NULL, churn, NULL), 0);
    for (size_t t = 0; t < COUNT(threads); t++)
        cr_assert_eq(pthread_join(threads[t], NULL), 0);
    cr_expect_eq(mix_ups, 0);
    cr_expect_leq(alive, 16 + (int)COUNT(threads));
    expect_clearing_to_free_all();
}

static void *hit(void *unused)
{
    while (!stop)
        use(0, 16);
    return unused;
}

TEST(cache, a_child_can_use_a_cache_that_another_thread_was_using_at_the_fork)
{
    use(0, 16);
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
