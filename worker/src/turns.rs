//! A lock that is given in the order in which it was asked for. With an ordinary mutex, a bisection that sweeps again
//! and again could keep the card from everyone else.

use std::sync::{Condvar, Mutex};

use crate::lab::lock;

#[derive(Default)]
pub(crate) struct Turns {
    counters: Mutex<Counters>,
    passed_on: Condvar,
}

#[derive(Default)]
struct Counters {
    asked: u64,
    served: u64,
}

pub(crate) struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn take(&self) -> Turn<'_> {
        let mut counters = lock(&self.counters);
        let ticket = counters.asked;
        counters.asked += 1;
        drop(self.passed_on.wait_while(counters, |counters| counters.served != ticket));
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.counters).served += 1;
        self.0.passed_on.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_waits_goes_before_the_holder_goes_again() {
        let (turns, order) = (Turns::default(), Mutex::new(Vec::new()));
        let work = |who| {
            let _turn = turns.take();
            lock(&order).push(who);
        };
        std::thread::scope(|scope| {
            let first = turns.take();
            scope.spawn(|| work("sweep"));
            while lock(&turns.counters).asked < 2 {
                std::thread::yield_now();
            }
            drop(first);
            work("bisection");
        });
        assert_eq!(*lock(&order), ["sweep", "bisection"]);
    }
}
