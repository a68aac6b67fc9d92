/* Works out whether a kernel of another array library, such as a plain Kokkos::parallel_for, has
 * lost derivatives. See foreign.h.
 *
 * That library tells us that a kernel begins, but not which arrays it uses. The kernel's closure
 * shows which, since it holds a counted reference to each: an allocation whose count has risen
 * since the recording last used it is a *candidate*. But the count also rises when the user makes
 * an alias. So the end of the kernel only leaves *suspicions*, which are judged at the recording's
 * next use of a view. By then a closure is usually gone, and an alias usually is not.
 *
 * Derivatives are taken to be lost in two cases:
 *   - a kernel that is not a reduction held a tracked view, and has since released it;
 *   - a kernel held an allocation with an adjoint, and another that it changed or could have. */
#include "view/adopt.h"
#include "view/state/foreign.h"
#include "view/state/state.h"

#include <stdio.h>

static void drop_candidates(ad_foreign_work *work)
{
    for (size_t k = 0; k < work->candidates.count; k++) {
        ad_fingerprints_drop(&work->candidates.items[k].fingerprints);
        ad_view_drop(&work->candidates.items[k].whole);
    }
    work->candidates.count = 0;
}

static void drop_suspicions(ad_foreign_work *work)
{
    for (size_t k = 0; k < work->suspicions.count; k++) {
        ad_view_drop(&work->suspicions.items[k].read.whole);
        ad_view_drop(&work->suspicions.items[k].written.whole);
    }
    work->suspicions.count = 0;
}

/* Adds an allocation to the kernel's candidates. One that belongs to another thread, and that this
 * recording does not track, is left out: that thread's own kernels raise its count. */
static ad_status note_candidate(ad_view whole, int holders)
{
    if (!ad_view_is_tracked(&whole) &&
        !pthread_equal(atomic_load(&whole.buffer->thread), pthread_self()))
        return AD_OK;
    ad_foreign_work *work;
    AD_TRY(ad_foreign_work_open(&work));
    if (!ad_vector_push(&work->candidates, (ad_candidate){.whole = whole, .holders = holders}))
        return ad_fail_memory();
    ad_view_hold(&whole);
    return AD_OK;
}

/* Lists the kernel's candidates. If the kernel could compute one from another that has an adjoint,
 * takes their fingerprints, to see afterwards which it wrote. */
static ad_status begin_kernel(const char *name, bool reduces, ad_foreign_fence fence)
{
    ad_foreign_kernel_end(fence); /* ends a kernel that a C++ exception left open, if any */
    AD_TRY(ad_adoptions_visit_gained(note_candidate));
    ad_foreign_work *work = ad_foreign_work_current();
    if (!work)
        return AD_OK;
    ad_open_copy_drop(&work->copy); /* a C++ exception may have left one open */
    snprintf(work->kernel.text, sizeof work->kernel.text, "%s", name);
    work->reduces = reduces;
    bool has_adjoint = false;
    for (size_t k = 0; k < work->candidates.count; k++)
        has_adjoint |= work->candidates.items[k].whole.spec.adjoint;
    if (!has_adjoint || work->candidates.count < 2 || work->lost)
        return AD_OK;
    fence();
    for (ad_candidate *a = work->candidates.items;
         a < work->candidates.items + work->candidates.count; a++)
        AD_TRY(ad_fingerprints_take(&a->fingerprints, a->whole.buffer, false));
    return ad_fence();
}

void ad_foreign_kernel_begin(const char *name, bool reduces, ad_foreign_fence fence)
{
    if (ad_tape_current() && !ad_tape_current()->symbolic)
        ad_tape_keep_error(name && fence ? begin_kernel(name, reduces, fence)
                                         : ad_fail_null("the name and the fence"));
}

/* Adds a suspicion, unless the same one is already listed. */
static ad_status suspect(ad_foreign_work *work, const ad_candidate *read,
                         const ad_candidate *written)
{
    for (size_t k = 0; k < work->suspicions.count; k++) {
        ad_suspicion *known = &work->suspicions.items[k];
        if (known->read.whole.buffer == read->whole.buffer &&
            known->written.whole.buffer == written->whole.buffer &&
            known->read.holders == read->holders && known->written.holders == written->holders &&
            known->written.changed == written->changed)
            return AD_OK;
    }
    const ad_suspicion made = {.read = {.whole = read->whole, .holders = read->holders},
                               .written = {.whole = written->whole,
                                           .holders = written->holders,
                                           .changed = written->changed},
                               .kernel = work->kernel};
    if (!ad_vector_push(&work->suspicions, made))
        return ad_fail_memory();
    ad_view_hold(&read->whole);
    ad_view_hold(&written->whole);
    return AD_OK;
}

/* After the kernel, finds which allocations it changed, and suspects each pair between which it may
 * have lost derivatives. */
static ad_status examine_kernel(ad_foreign_work *work, ad_foreign_fence fence)
{
    ad_candidate *const begin = work->candidates.items, *const end = begin + work->candidates.count;
    if (ad_fingerprints_exist(&begin->fingerprints))
        fence();
    for (ad_candidate *a = begin; a < end && ad_fingerprints_exist(&a->fingerprints); a++) {
        uint64_t flag;
        AD_TRY(ad_fingerprints_check(&a->fingerprints, &a->whole, 0, 1));
        AD_TRY(ad_fingerprints_read_flag(&a->fingerprints, 0, &flag));
        a->changed = flag != 0;
    }
    for (const ad_candidate *a = begin; a < end; a++) {
        const bool tracked = ad_view_is_tracked(&a->whole);
        /* If the kernel changed an allocation before the recording used it, it only set inputs. */
        if (!a->whole.spec.adjoint || (a->changed && !tracked))
            continue;
        for (const ad_candidate *b = begin; b < end; b++) {
            const bool may_lose = a == b ? tracked && !work->reduces : b->changed || !work->reduces;
            if (may_lose)
                AD_TRY(suspect(work, a, b));
        }
    }
    return AD_OK;
}

void ad_foreign_kernel_end(ad_foreign_fence fence)
{
    ad_foreign_work *work = ad_foreign_work_current();
    if (!work || !work->candidates.count)
        return;
    ad_tape_keep_error(fence ? examine_kernel(work, fence) : ad_fail_null("fence"));
    drop_candidates(work);
}

/* Whether the allocation's count has fallen since the kernel began. */
static bool was_released(const ad_candidate *allocation)
{
    return ad_adoption_holders(allocation->whole.buffer) < allocation->holders;
}

/* One closure releases both allocations or neither. If neither has been released, the counts may
 * have been raised by two aliases of the user's, so then only a change to the second allocation
 * confirms the suspicion. */
static bool is_confirmed(const ad_suspicion *s)
{
    const bool released = was_released(&s->read),
               is_pair = s->read.whole.buffer != s->written.whole.buffer;
    return released == was_released(&s->written) && (released || (is_pair && s->written.changed));
}

void ad_foreign_kernels_judge(ad_foreign_work *work)
{
    for (size_t k = 0; k < work->suspicions.count && !work->lost; k++) {
        work->lost = is_confirmed(&work->suspicions.items[k]);
        work->culprit = work->suspicions.items[k].kernel;
    }
    drop_suspicions(work);
}

void ad_foreign_kernels_drop(ad_foreign_work *work)
{
    drop_candidates(work);
    drop_suspicions(work);
}
