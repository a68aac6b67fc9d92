/* Traces a body that branches. Nothing here is for users.
 *
 * A C++ `if` on a traced value can take only one side, so the body is run once for each path
 * through its branches, depth first. For `t = x(i); if (t > 0) y(i) = t; else y(i) = 0;` the loop
 * gets:
 *
 *     first run:    t = load x[i];  where (t > 0)   store y[i] = t
 *     second run:                   where !(t > 0)  store y[i] = 0
 *
 * Each run repeats the one before, up to the last branch that has an untried side, and takes that
 * side. While it repeats, loads and decisions come from a log, and stores are dropped. So each
 * reaches the loop once, under the conditions that lead to it. Loading again would be wrong: it
 * would see stores that, for the item, lie in the future.
 *
 * An inner loop or branch of adtape/cpp/control.hpp is one event of the log. It is traced once, and
 * later runs take its results from the log. */
#ifndef ADTAPE_KOKKOS_PATHS_HPP
#define ADTAPE_KOKKOS_PATHS_HPP

#include <adtape/cpp/control.hpp>
#include <adtape/cpp/tables.hpp>
#include <adtape/kokkos/space.hpp>

namespace adtape::kokkos::detail
{

/* The search through one body's paths. While it lives, it decides this thread's branches on traced
 * values. */
class paths
{
public:
    /* The most paths in a body. Every item computes all of them, and a loop with a traced bound has
     * no end of paths, so there must be a limit. */
    static constexpr int most = 256;

    /* The search that this thread has under way, or null outside a body. */
    __attribute__((visibility("default"))) static inline thread_local paths *open;

    paths()
    {
        log_.reserve(32); /* enough for most bodies, so that the log seldom moves */
        open = this;
        adtape::detail::choose_side = [](ad_real holds) { return open->fork(holds); };
        adtape::detail::around_control = [](std::vector<real> &state,
                                            const std::function<void()> &call) {
            open->control(state, call);
        };
    }

    paths(const paths &) = delete;
    paths &operator=(const paths &) = delete;

    ~paths()
    {
        for (const event &past : log_)
            if (past.kind == action::fork)
                ad_where_end();
        open = nullptr;
        adtape::detail::choose_side = nullptr;
        adtape::detail::around_control = nullptr;
    }

    /* After a run, prepares the next; false if there is none. */
    bool next()
    {
        if (position_ < log_.size())
            refuse_change();
        for (position_ = 0; !log_.empty(); log_.pop_back()) {
            event &last = log_.back();
            if (last.kind != action::fork)
                continue;
            ad_where_end();
            if (std::exchange(last.side, false)) {
                ad_where_begin(ad_not(last.value));
                return true;
            }
        }
        return false;
    }

    /* The condition that holds for the items that take the path of the last run. */
    real taken() const
    {
        real all = 1;
        for (const event &past : log_)
            if (past.kind == action::fork)
                all = ad_and(all, past.side ? past.value : ad_not(past.value));
        return all;
    }

    /* Traces a load, or gives the value from the log if this run is repeating one. */
    real load(ad_view *view, const real *index, size_t rank)
    {
        on_host_ = is_on_host(view);
        if (in_control_)
            return ad_load_at(view, index, rank);
        if (const event *past = repeat(action::load))
            return past->value;
        return add(action::load, ad_load_at(view, index, rank));
    }

    /* Whether the body's Views, which share a space, are in host memory. */
    bool on_host() const
    {
        return on_host_;
    }

    /* Whether to make the store that the body has come to. */
    bool store()
    {
        if (in_control_)
            return true;
        if (repeat(action::store))
            return false;
        add(action::store, real());
        return true;
    }

private:
    enum class action {
        load,
        store,
        fork,
        control, /* an inner loop or branch, which a `result` for each carried value follows */
        result
    };

    /* One entry of the log. `value` is what was loaded, a result, a fork's condition, or how many
     * writes to tables a control call made; `side` is the one that a fork took. */
    struct event {
        action kind;
        ad_real value;
        bool side;
    };

    [[noreturn]] static void refuse_change()
    {
        throw error(AD_ERROR_UNSUPPORTED,
                    "a loop's body is run once for each side of its branches, and did something "
                    "else the second time; it must change nothing but Views and its own variables");
    }

    /* The next event of the log, or null once the run has gone past what it repeats. */
    const event *repeat(action kind)
    {
        if (position_ == log_.size())
            return nullptr;
        if (log_[position_].kind != kind)
            refuse_change();
        return &log_[position_++];
    }

    ad_real add(action kind, ad_real value)
    {
        log_.push_back({kind, value, true});
        position_++;
        return value;
    }

    /* Chooses the side of a branch: the logged one, or at a new branch, the true one. */
    bool fork(ad_real holds)
    {
        if (in_control_)
            throw error(AD_ERROR_UNSUPPORTED,
                        "the body of a for_loop, while_loop or if_else branches in C++ on a traced "
                        "value; use adtape::select or adtape::if_else, and & and | for && and ||");
        if (const event *past = repeat(action::fork))
            return past->side;
        if (++count_ > most)
            throw error(AD_ERROR_LIMIT,
                        "a loop's body has more than " + std::to_string(most) +
                            " paths through its branches; use adtape::select or adtape::if_else "
                            "for some, and adtape::for_loop or while_loop for an inner loop");
        ad_where_begin(add(action::fork, holds));
        return true;
    }

    /* Makes a call that traces an inner loop or branch, or gives its results from the log. */
    void control(std::vector<real> &state, const std::function<void()> &call)
    {
        if (in_control_)
            return call();
        if (const event *past = repeat(action::control)) {
            /* Each run makes its own tables, so this run's would lack those writes. */
            if (past->value.value_ != 0)
                throw error(AD_ERROR_UNSUPPORTED,
                            "a loop's body branches in C++ after an inner loop or branch that "
                            "writes a table; use adtape::select or adtape::if_else there");
            for (real &result : state) {
                past = repeat(action::result);
                if (!past)
                    refuse_change();
                result = past->value;
            }
            return;
        }
        const size_t writes_before = adtape::detail::table_writes;
        in_control_ = true;
        call(); /* it keeps what its bodies throw for later */
        in_control_ = false;
        add(action::control, real(double(adtape::detail::table_writes - writes_before)));
        for (const real result : state)
            add(action::result, result);
    }

    std::vector<event> log_;
    size_t position_ = 0;
    int count_ = 1;
    bool on_host_ = false;
    bool in_control_ = false;
};

} // namespace adtape::kokkos::detail

#endif
