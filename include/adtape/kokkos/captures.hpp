/* Catches a loop's body that uses its captures in ways that tracing cannot follow. Nothing here is
 * for users.
 *
 * A body is traced, and not run for each item. So a write to anything but a wrapped View would
 * happen once for each path, taken or not. And a read of active values through a plain View or a
 * pointer would be taken for a constant. C++ cannot list a closure's captures, so we inspect its
 * bytes, word by word:
 *
 *   - It is copied twice, once with Kokkos's reference counting off. Kokkos notes that in the
 *     lowest bit of each View's pointer to its allocation record, so the words that differ in that
 *     bit alone are the plain Views.
 *   - A word that points into the callers' stack is a capture by reference.
 *   - A word that points into active values is a way around their wrapped View.
 *
 * What the body may read is compared before and after each run. What it may not even read is
 * replaced by a decoy. Behind a reference, such as `this`, lies an object of unknown size. A *stack
 * scan* therefore guards all of the callers' stack, and the plain Views on it. That is slow, so a
 * type of closure is scanned only until it has passed once. It is sound only while the process has
 * no other thread. */
#ifndef ADTAPE_KOKKOS_CAPTURES_HPP
#define ADTAPE_KOKKOS_CAPTURES_HPP

#include <adtape/kokkos/view.hpp>
#include <algorithm>
#include <cstring>
#include <new>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/uio.h>
#include <unistd.h>

namespace adtape::kokkos::detail
{

using allocation_record = Kokkos::Impl::SharedAllocationRecord<void, void>;

/* Memory that stands in for an allocation while the body is traced. It has no pages until something
 * reads or writes it, so mincore tells whether the body did. */
class decoy
{
public:
    explicit decoy(size_t bytes)
        : memory_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                  unmapper{bytes})
    {
        if (memory_.get() == MAP_FAILED)
            throw std::bad_alloc();
    }

    uintptr_t address() const
    {
        return reinterpret_cast<uintptr_t>(memory_.get());
    }

    bool was_touched() const
    {
        const size_t bytes = memory_.get_deleter().bytes;
        std::vector<unsigned char> pages((bytes - 1) / static_cast<size_t>(getpagesize()) + 1);
        return mincore(memory_.get(), bytes, pages.data()) != 0 ||
               std::any_of(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
    }

private:
    struct unmapper {
        size_t bytes;

        void operator()(void *memory) const
        {
            if (memory != MAP_FAILED)
                munmap(memory, bytes);
        }
    };
    std::unique_ptr<void, unmapper> memory_;
};

/* NOLINTBEGIN(performance-no-int-to-ptr): a closure's words are all that we have of it */

/* The variables and plain Views that a body can reach, and must not change. While this object
 * lives, pointers to what the body must not use lead to decoys. */
class captures
{
public:
    captures() = default;
    captures(const captures &) = delete;
    captures &operator=(const captures &) = delete;

    ~captures()
    {
        for (auto patch = patches_.rbegin(); patch != patches_.rend(); ++patch)
            exchange_word(patch->first, patch->second);
    }

    /* Finds the captures, from the two copies of the closure, which have `count` words each.
     * `frame` lies below the stack of the loop's callers. */
    void inspect(uintptr_t *counted, const uintptr_t *uncounted, size_t count, const void *frame)
    {
        const auto bottom = reinterpret_cast<uintptr_t>(frame);
        for (size_t k = 0, ours_end = 0; k < count; k++) {
            const uintptr_t word = counted[k];
            /* A wrapped View is its tag, its handle, and its plain View's record and data
             * pointer. */
            if (word == wrapped_tag)
                ours_end = k + 4;
            if (uncounted[k] == word + 1 && uncounted[k] & 1)
                guard_view(*reinterpret_cast<allocation_record *>(word), counted, count);
            else if (k < ours_end || !may_be_address(word))
                continue;
            else if (word & 1 && is_record(word - 1)) /* an unmanaged View of a managed one */
                guard_view(*reinterpret_cast<allocation_record *>(word - 1), counted, count);
            else if (!hide_if_active(counted + k, word) && word > bottom && word < stack_end(frame))
                guard_variable(word);
        }
    }

    /* After `inspect`, finds the plain Views on the callers' stack, if the closure refers to that
     * at all. A View begins with its record and its data pointer. */
    void scan_stack(const void *frame)
    {
        if (variables_.empty())
            return;
        stack_begin_ = reinterpret_cast<uintptr_t>(frame);
        stack_.resize(std::min(stack_end(frame) - stack_begin_, most_scanned) / sizeof(uintptr_t));
        const std::vector<uintptr_t> words = read_stack();
        for (size_t k = 0; k + 1 < words.size(); k++) {
            const uintptr_t address = words[k] & ~uintptr_t(1);
            const auto *record = reinterpret_cast<const allocation_record *>(address);
            const bool is_wrapped = k >= 2 && words[k - 2] == wrapped_tag;
            if (!is_wrapped && may_be_address(address) && may_be_address(words[k + 1]) &&
                is_record(address))
                guard_view(*record, reinterpret_cast<uintptr_t *>(stack_begin_) + k + 1, 1);
        }
    }

    /* Points the chosen words at their decoys. It must be the last step before the runs, since
     * looking for Views follows pointers, which would touch the decoys. */
    void redirect()
    {
        patches_.reserve(planned_.size());
        for (const auto &[word, value] : planned_)
            patches_.emplace_back(word, exchange_word(word, value));
        for (auto &[address, value] : variables_)
            value = word_at(address);
    }

    /* Call this before each run of the body. */
    void prepare()
    {
        if (!stack_.empty())
            try_read(stack_.data(), stack_begin_, stack_.size() * sizeof(uintptr_t));
    }

    /* Call this after each run. It throws if the body changed or touched what it must not. */
    void check() const
    {
        if (!stack_.empty() && read_stack() != stack_ && __libc_single_threaded)
            refuse_variable();
        for (const auto &[address, value] : variables_)
            if (word_at(address) != value)
                refuse_variable();
        for (const auto &[record, bytes] : small_views_)
            if (std::memcmp(record->data(), bytes.data(), bytes.size()) != 0)
                refuse_view("writes", record);
        for (const auto &[record, memory] : hidden_views_)
            if (memory.was_touched())
                refuse_view("uses", record);
    }

    [[noreturn]] static void refuse_variable()
    {
        throw error(AD_ERROR_UNSUPPORTED,
                    "a loop's body changes a variable that it captured, but is run for each path "
                    "and not for each item, and would find it changed the second time; use a "
                    "reduction, or a wrapped View");
    }

private:
    /* A View of constants up to this size is compared, and may be read. Comparing this many bytes
     * costs about as much as the system calls of a decoy. */
    static constexpr size_t small = 1 << 16;

    /* The most bytes in a stack scan. Callers' frames are seldom larger, and this many take a few
     * milliseconds. */
    static constexpr uintptr_t most_scanned = 1 << 18;

    [[noreturn]] static void refuse_view(const std::string &use, const allocation_record *record)
    {
        const std::string what = record ? "the plain View \"" + record->get_label() + "\""
                                        : "a pointer or a plain View to differentiated values";
        throw error(AD_ERROR_UNSUPPORTED,
                    "a loop's body " + use + " " + what +
                        ", which adtape cannot follow; give the "
                        "body a wrapped View, and draw random numbers into one before the loop");
    }

    /* The end of this thread's stack, or 0 if the frame is on a stack of the user's own making. */
    static uintptr_t stack_end(const void *frame)
    {
        static thread_local const auto stack = [] {
            pthread_attr_t attributes;
            void *begin = nullptr;
            size_t bytes = 0;
            if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
                pthread_attr_getstack(&attributes, &begin, &bytes);
                pthread_attr_destroy(&attributes);
            }
            return std::pair(reinterpret_cast<uintptr_t>(begin), bytes);
        }();
        const bool inside = reinterpret_cast<uintptr_t>(frame) - stack.first < stack.second;
        return inside ? stack.first + stack.second : 0;
    }

    /* Reads the bytes from the address to the end of its word. A variable's size is unknown, so
     * that may include a few bytes beside it. */
    __attribute__((no_sanitize_address, noinline)) static uintptr_t word_at(uintptr_t address)
    {
        const size_t skipped = address % sizeof(uintptr_t);
        return *reinterpret_cast<const volatile uintptr_t *>(address - skipped) >> 8 * skipped;
    }

    /* Stores a word and returns the old one. It may belong to a variable whose scope has ended. */
    __attribute__((no_sanitize_address, noinline)) static uintptr_t exchange_word(uintptr_t *word,
                                                                                  uintptr_t value)
    {
        const uintptr_t old = *word;
        *word = value;
        return old;
    }

    /* Copies from an address that may be invalid, without a fault. False if there is no such
     * memory. */
    static bool try_read(void *into, uintptr_t address, size_t bytes)
    {
        const iovec local{into, bytes}, remote{reinterpret_cast<void *>(address), bytes};
        return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(bytes);
    }

    /* A copy of the scanned stack, or all zeros if the system does not allow the read. */
    std::vector<uintptr_t> read_stack() const
    {
        std::vector<uintptr_t> words(stack_.size());
        try_read(words.data(), stack_begin_, words.size() * sizeof(uintptr_t));
        return words;
    }

    /* Most numbers lie outside the range of user space, and so need no further look. */
    static bool may_be_address(uintptr_t word)
    {
        return word >= 1 << 16 && !(word >> 56);
    }

    /* A record and the header of its allocation point at each other: the record with the word after
     * its virtual table, and the header with its first. The stack also has what is left of Views
     * that have been destroyed, so the memory may be free: it is read only through copies, and
     * an allocator may have overwritten the pointer to the table. */
    static bool is_record(uintptr_t address)
    {
        uintptr_t words[sizeof(allocation_record) / sizeof(uintptr_t)] = {}, back = 0, table = 0;
        return address % alignof(allocation_record) == 0 &&
               try_read(words, address, sizeof words) && try_read(&back, words[1], sizeof back) &&
               back == address && try_read(&table, words[0], sizeof table) &&
               std::launder(reinterpret_cast<const allocation_record *>(words))->use_count() > 0;
    }

    /* If the address lies in active values, plans to send the pointer to a decoy, and returns true.
     * The address may lie anywhere in its allocation, so the decoy has room on both sides. */
    bool hide_if_active(uintptr_t *pointer, uintptr_t address)
    {
        const size_t bytes = ad_foreign_active_bytes(reinterpret_cast<const void *>(address));
        if (bytes) {
            const decoy &stand_in = hidden_views_.emplace_back(nullptr, decoy(2 * bytes)).second;
            planned_.emplace_back(pointer, stand_in.address() + bytes);
        }
        return bytes != 0;
    }

    /* Guards a variable that was captured by reference, which may itself be a pointer or a plain
     * View. */
    void guard_variable(uintptr_t address)
    {
        const uintptr_t word = word_at(address), record = word & ~uintptr_t(1);
        auto *const words = reinterpret_cast<uintptr_t *>(address);
        if (address % sizeof word == 0 && may_be_address(word) && !hide_if_active(words, word) &&
            is_record(record))
            guard_view(*reinterpret_cast<allocation_record *>(record), words + 1, 1);
        variables_.emplace_back(address, word);
    }

    /* Guards a plain View. A small one of constants may be read, and is compared after each run.
     * For any other, those of the words that point into it are sent to a decoy. The body may then
     * hold it, say as a member, as long as it leaves it alone. */
    void guard_view(const allocation_record &record, uintptr_t *words, size_t count)
    {
        const auto *data = static_cast<const char *>(record.data());
        if (!record.size())
            return;
#ifdef KOKKOS_ENABLE_CUDA
        /* Kokkos would abort at the first access on the host. */
        cudaPointerAttributes memory{};
        if (cudaPointerGetAttributes(&memory, data) == cudaSuccess &&
            memory.type == cudaMemoryTypeDevice)
            refuse_view("holds", &record);
        if (memory.type != cudaMemoryTypeUnregistered)
            Kokkos::fence();
#endif
        if (record.size() <= small && !ad_foreign_active_bytes(data)) {
            small_views_.emplace_back(&record, std::vector<char>(data, data + record.size()));
            return;
        }
        const decoy &stand_in = hidden_views_.emplace_back(&record, decoy(record.size())).second;
        for (uintptr_t *word = words; word < words + count; word++) {
            const uintptr_t offset =
                word_at(reinterpret_cast<uintptr_t>(word)) - reinterpret_cast<uintptr_t>(data);
            if (offset < record.size())
                planned_.emplace_back(word, stand_in.address() + offset);
        }
    }

    std::vector<std::pair<uintptr_t, uintptr_t>> variables_; /* addresses and first words */
    std::vector<std::pair<const allocation_record *, std::vector<char>>> small_views_;
    std::vector<std::pair<const allocation_record *, decoy>> hidden_views_;
    std::vector<std::pair<uintptr_t *, uintptr_t>> planned_; /* words and their decoys */
    std::vector<std::pair<uintptr_t *, uintptr_t>> patches_; /* words and what they held */
    uintptr_t stack_begin_ = 0;
    std::vector<uintptr_t> stack_; /* as it was before this run; empty without a stack scan */
};

/* NOLINTEND(performance-no-int-to-ptr) */

/* A copy of a closure, made with or without Kokkos's reference counting. Its words start as zeros,
 * so that padding is the same in two copies. */
template <class Body> class closure_copy
{
public:
    static constexpr size_t count = (sizeof(Body) - 1) / sizeof(uintptr_t) + 1;

    closure_copy(const Body &body, bool counted)
    {
        const bool pauses = !counted && allocation_record::tracking_enabled();
        const std::unique_ptr<void, void (*)(void *)> resume(
            pauses ? this : nullptr, [](void *) { allocation_record::tracking_enable(); });
        if (pauses)
            allocation_record::tracking_disable();
        /* The compiler may otherwise drop the zeros, and mix up the words with the members. */
        asm volatile("" : : "r"(words) : "memory");
        body_ = new (words) Body(body);
        asm volatile("" : : "r"(words) : "memory");
    }

    closure_copy(const closure_copy &) = delete;
    closure_copy &operator=(const closure_copy &) = delete;

    ~closure_copy()
    {
        body_->~Body();
    }

    const Body &get() const
    {
        return *body_;
    }

    alignas(Body) alignas(uintptr_t) uintptr_t words[count] = {};

private:
    Body *body_;
};

/* The body to trace, with checks around each run. One that cannot be copied whole is
 * traced as it is. */
template <class Body, bool = std::is_copy_constructible_v<Body> && !std::is_polymorphic_v<Body>>
class checked_body
{
public:
    checked_body(const Body &body, const void * /* frame */, bool /* scans_stack */) : body_(body)
    {
    }

    template <class Run> void run(const Run &on)
    {
        on(body_);
    }

private:
    const Body &body_;
};

template <class Body> class checked_body<Body, true>
{
public:
    checked_body(const Body &body, const void *frame, bool scans_stack) : copy_(body, true)
    {
        captures_.inspect(copy_.words, closure_copy<Body>(body, false).words, copy_.count, frame);
        if (scans_stack)
            captures_.scan_stack(frame);
        captures_.redirect();
        std::memcpy(before_, copy_.words, sizeof before_);
    }

    template <class Run> void run(const Run &on)
    {
        captures_.prepare();
        on(copy_.get());
        captures_.check();
        if (std::memcmp(before_, copy_.words, sizeof before_) != 0) /* a mutable member */
            captures::refuse_variable();
    }

private:
    closure_copy<Body> copy_;
    captures captures_;
    uintptr_t before_[closure_copy<Body>::count];
};

} // namespace adtape::kokkos::detail

#endif
