//! Shares the cores, or a card, among the sweeps that run at once. A sweep takes a turn for a cell or a few, and then
//! asks again. A free place goes to a short sweep before a long one, then to the one that holds fewest, then to one that
//! has had no turn yet, and then in the order of asking.
//!
//! A cell cannot be interrupted, and may take minutes. So a short sweep that has no core gets one even when all are
//! taken, and the operating system divides their time. A card is never shared so: its memory would not be either.

use std::collections::HashMap;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::runner::lock;
use crate::sweep::cores;

/// A long sweep that has waited this long ranks as a short one, so that a stream of those cannot starve it.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
/// How soon a sweep that is stopped leaves the line.
const POLL: Duration = Duration::from_millis(50);

pub(crate) static CORES: LazyLock<Turns> = LazyLock::new(|| Turns::of_cores(cores()));

pub(crate) struct Turns {
    places: usize,
    /// A sweep is long once its turns add up to this.
    long_after: Duration,
    may_overbook: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Numbers accounts and tickets.
    counter: u64,
    holders: Vec<Ticket>,
    waiters: Vec<Ticket>,
    /// By account, in turns that have ended.
    spent: HashMap<u64, Duration>,
}

#[derive(Clone, Copy)]
struct Ticket {
    number: u64,
    account: u64,
    since: Instant,
}

/// One sweep's use of the places.
pub(crate) struct Account<'a> {
    turns: &'a Turns,
    number: u64,
}

pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    ticket: Ticket,
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn is_new(&self, ticket: &Ticket) -> bool {
        self.spent.get(&ticket.account).is_some_and(Duration::is_zero)
    }

    fn held_by(&self, account: u64) -> impl Iterator<Item = &Ticket> {
        self.holders.iter().filter(move |holder| holder.account == account)
    }
}

/// Those of one card.
impl Default for Turns {
    fn default() -> Self {
        let (state, changed) = Default::default();
        Self { places: 1, long_after: Duration::from_secs(5), may_overbook: false, state, changed }
    }
}

impl Turns {
    fn of_cores(places: usize) -> Self {
        Self { places, long_after: Duration::from_mins(1), may_overbook: true, ..Self::default() }
    }

    pub fn account(&self) -> Account<'_> {
        let mut state = lock(&self.state);
        let number = state.next_number();
        state.spent.insert(number, Duration::ZERO);
        Account { turns: self, number }
    }

    /// For work that takes only this one turn.
    pub fn take(&self) -> Turn<'_> {
        let account = self.account();
        loop {
            if let Some(turn) = account.take(&|| true) {
                return turn;
            }
        }
    }

    pub fn free_places(&self) -> usize {
        self.places.saturating_sub(lock(&self.state).holders.len())
    }

    /// For work that begins now and can spread. It is twice an even share, since the other turns may soon end.
    pub fn threads_for_one_turn(&self) -> usize {
        (2 * self.places / lock(&self.state).holders.len().max(1)).clamp(1, self.places)
    }

    fn is_long(&self, state: &State, account: u64) -> bool {
        let in_hand: Duration = state.held_by(account).map(|holder| holder.since.elapsed()).sum();
        state.spent.get(&account).copied().unwrap_or_default() + in_hand >= self.long_after
    }

    fn is_urgent(&self, state: &State, waiter: &Ticket) -> bool {
        !self.is_long(state, waiter.account) || waiter.since.elapsed() >= LONGEST_WAIT
    }

    fn may_begin(&self, state: &State, waiter: &Ticket) -> bool {
        let held = |waiter: &Ticket| state.held_by(waiter.account).count();
        let is_owed = |waiter: &Ticket| state.is_new(waiter) || waiter.since.elapsed() >= LONGEST_WAIT;
        let rank = |waiter: &Ticket| (!self.is_urgent(state, waiter), held(waiter), !is_owed(waiter), waiter.number);
        if state.holders.len() >= self.places {
            return self.may_overbook && held(waiter) == 0 && self.is_urgent(state, waiter);
        }
        state.waiters.iter().min_by_key(|other| rank(other)).is_some_and(|first| first.number == waiter.number)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl<'a> Account<'a> {
    /// Waits for as long as `patient` says.
    pub fn take(&self, patient: &dyn Fn() -> bool) -> Option<Turn<'a>> {
        let turns = self.turns;
        let mut state = lock(&turns.state);
        let waiter = Ticket { number: state.next_number(), account: self.number, since: Instant::now() };
        state.waiters.push(waiter);
        let mut may_begin = turns.may_begin(&state, &waiter);
        while !may_begin && patient() {
            state = turns.wait(state);
            may_begin = turns.may_begin(&state, &waiter);
        }
        state.waiters.retain(|other| other.number != waiter.number);
        turns.changed.notify_all();
        may_begin.then(|| {
            let ticket = Ticket { since: Instant::now(), ..waiter };
            state.holders.push(ticket);
            Turn { turns, ticket }
        })
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        lock(&self.turns.state).spent.remove(&self.number);
    }
}

impl Turn<'_> {
    pub fn age(&self) -> Duration {
        self.ticket.since.elapsed()
    }

    pub fn is_awaited(&self) -> bool {
        !lock(&self.turns.state).waiters.is_empty()
    }

    /// Whether a sweep that has had no turn waits, while this one has had at least so much.
    pub fn keeps_newcomer_waiting(&self, share: Duration) -> bool {
        let state = lock(&self.turns.state);
        let spent = state.spent.get(&self.ticket.account).copied().unwrap_or_default();
        spent + self.age() >= share && state.waiters.iter().any(|waiter| state.is_new(waiter))
    }

    pub fn is_of_long_sweep(&self) -> bool {
        self.turns.is_long(&lock(&self.turns.state), self.ticket.account)
    }

    /// Whether the place would go to another, if its holder gave it up and asked again.
    pub fn is_outranked(&self) -> bool {
        let state = lock(&self.turns.state);
        let is_long = self.turns.is_long(&state, self.ticket.account);
        state.waiters.iter().any(|waiter| is_long || self.turns.is_urgent(&state, waiter))
    }

    /// For a sweep that is seen to be long before it has used the time.
    pub fn mark_long(&self) {
        lock(&self.turns.state).spent.entry(self.ticket.account).and_modify(|spent| *spent += self.turns.long_after);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        state.holders.retain(|holder| holder.number != self.ticket.number);
        state.spent.entry(self.ticket.account).and_modify(|spent| *spent += self.age());
        self.turns.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_once<'a>(account: &Account<'a>) -> Option<Turn<'a>> {
        account.take(&|| false)
    }

    fn long_account(turns: &Turns) -> Account<'_> {
        let account = turns.account();
        at_once(&account).unwrap().mark_long();
        account
    }

    #[test]
    fn the_card_goes_to_short_sweeps_first_and_to_long_ones_in_order() {
        let (card, order) =
            (&Turns { long_after: Duration::from_hours(1), ..Turns::default() }, &Mutex::new(Vec::new()));
        let (holder, long, short) = (long_account(card), long_account(card), card.account());
        let work = |account: &Account, who| {
            let _turn = account.take(&|| true);
            lock(order).push(who);
        };
        std::thread::scope(|scope| {
            let turn = at_once(&holder).unwrap();
            assert!(at_once(&short).is_none() && !turn.is_outranked());
            for (waiting, (account, who)) in (1..).zip([(&long, "long"), (&short, "short")]) {
                scope.spawn(move || work(account, who));
                while lock(&card.state).waiters.len() < waiting {
                    std::thread::yield_now();
                }
                assert!(turn.is_outranked());
            }
            drop(turn);
            work(&holder, "holder");
        });
        assert_eq!(*lock(order), ["short", "long", "holder"]);
    }

    #[test]
    fn a_newcomer_is_told_of_and_goes_before_a_sweep_that_has_had_a_turn() {
        let (card, order) = (&Turns::default(), &Mutex::new(Vec::new()));
        let (served, newcomer) = (card.account(), card.account());
        at_once(&served).map(|_| std::thread::sleep(Duration::from_millis(1))).unwrap();
        std::thread::scope(|scope| {
            let turn = card.take();
            for (waiting, (account, is_new)) in (1..).zip([(&served, false), (&newcomer, true)]) {
                scope.spawn(move || account.take(&|| true).map(|_turn| lock(order).push(is_new)));
                while lock(&card.state).waiters.len() < waiting {
                    std::thread::yield_now();
                }
                assert_eq!(turn.keeps_newcomer_waiting(Duration::ZERO), is_new);
            }
            assert!(!turn.keeps_newcomer_waiting(Duration::from_hours(1)));
        });
        assert_eq!(*lock(order), [true, false]);
    }

    #[test]
    fn a_short_sweep_gets_one_core_though_all_are_taken_and_a_long_one_waits() {
        let cores = &Turns::of_cores(2);
        let (first, second, short) = (long_account(cores), long_account(cores), cores.account());
        let taken = [at_once(&first).unwrap(), at_once(&first).unwrap()];
        assert!(at_once(&second).is_none());
        let extra = at_once(&short);
        assert!(extra.is_some() && at_once(&short).is_none());

        let overdue = Instant::now().checked_sub(LONGEST_WAIT).unwrap();
        assert!(cores.may_begin(&lock(&cores.state), &Ticket { number: 0, account: second.number, since: overdue }));
        assert_eq!(cores.free_places(), 0);
        drop(taken);
        assert_eq!(cores.free_places(), 1);
        assert!(at_once(&second).is_some());
    }
}
