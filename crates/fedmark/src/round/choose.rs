//! What to buy. Shapley values share credit fairly, but two substitutes both have one, and only one is
//! worth buying. So the set is chosen by what each seller adds to the others in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::Served;
use crate::payment::{Choice, fixed};
use crate::types::Result;

/// Where calls are counted, this many for each player are kept for choosing.
pub(crate) const CHOOSING_CALLS: usize = 6;

/// What a utility can tell of sets of clients, once it has valued them. Public ones are in every set.
pub(crate) trait Sets {
    /// Is told, before any [`gain`](Self::gain), which clients can be in a set at all.
    fn narrow(&mut self, _: &[bool]) {}

    /// The utility of those `present` with `client`, less that without it. `None` if the calls are spent.
    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>>;

    /// Ends the round's work, and reports on the clients that are served.
    fn serve(self: Box<Self>, is_served: &[bool]) -> Result<Served>;
}

/// One that could be bought.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) client: usize,
    pub(super) value: i64,
    pub(super) cost: i64,
}

struct Basket<'a> {
    sets: &'a mut dyn Sets,
    present: Vec<bool>,
    /// Of the budget for costs.
    left: i64,
}

/// Each client's choice. Unless the calls run out, each that is wanted raises the utility of the others,
/// and no other that fits would.
pub(super) fn choose(
    sets: &mut dyn Sets,
    offers: &[Candidate],
    public: &[bool],
    budget: i64,
) -> Result<Vec<Choice>> {
    let mut may_serve = public.to_vec();
    offers.iter().for_each(|offer| may_serve[offer.client] = true);
    sets.narrow(&may_serve);
    let offers = offers.iter().sorted_by_key(|own| Reverse(own.merit(own.value))).collect_vec();
    let mut basket = Basket { sets, present: public.to_vec(), left: budget };

    if offers.iter().map(|offer| i128::from(offer.cost)).sum::<i128>() > budget.into() {
        basket.fill_greedily(&offers)?;
    }
    // Some add nothing until another is there, so all that fit get a place before any is judged.
    for offer in &offers {
        if basket.has_room(offer) {
            basket.toggle(offer);
        }
    }
    // What does harm goes first, since it may be why another adds nothing.
    for least in [0, 1] {
        basket.improve(&offers, least)?;
    }

    let mut choices = vec![Choice::Wanted; public.len()];
    for offer in offers.iter().filter(|offer| !basket.present[offer.client]) {
        choices[offer.client] =
            if basket.has_room(offer) { Choice::AddsNothing } else { Choice::NoRoom };
    }
    Ok(choices)
}

impl Candidate {
    /// A gain for each unit of its cost.
    fn merit(&self, gain: i64) -> i128 {
        (i128::from(gain) << 60) / i128::from(self.cost.max(1))
    }
}

impl Basket<'_> {
    fn has_room(&self, offer: &Candidate) -> bool {
        !self.present[offer.client] && offer.cost <= self.left
    }

    fn toggle(&mut self, offer: &Candidate) {
        self.present[offer.client] ^= true;
        self.left += if self.present[offer.client] { -offer.cost } else { offer.cost };
    }

    fn gain(&mut self, offer: &Candidate) -> Result<Option<i64>> {
        Ok(self.sets.gain(&self.present, offer.client)?.map(fixed))
    }

    /// Takes the best gain for its cost while any gains, or else the best single offer if that gives more.
    /// Gains mostly shrink as the basket fills, so only the leader's is measured again (Minoux, 1978).
    fn fill_greedily(&mut self, offers: &[&Candidate]) -> Result<()> {
        let mut alone = Vec::new();
        for offer in offers {
            let Some(gain) = self.gain(offer)? else { return Ok(()) };
            alone.push(gain);
        }
        let entry = |place: usize, gain: i64| (offers[place].merit(gain), Reverse(place));
        let mut queue =
            BinaryHeap::from_iter((0..).zip(&alone).map(|(place, &gain)| entry(place, gain)));
        let (mut taken, mut total) = (Vec::new(), 0);
        while let Some((1.., Reverse(place))) = queue.pop() {
            if !self.has_room(offers[place]) {
                continue;
            }
            let Some(gain) = self.gain(offers[place])? else { return Ok(()) };
            if gain > 0 && queue.peek().is_none_or(|next| entry(place, gain) >= *next) {
                self.toggle(offers[place]);
                taken.push(place);
                total += gain;
            } else {
                queue.push(entry(place, gain));
            }
        }
        if let Some(best) = alone.iter().position_max().filter(|&best| alone[best] > total) {
            taken.into_iter().chain([best]).for_each(|place| self.toggle(offers[place]));
        }
        Ok(())
    }

    /// Drops what adds less than `least`, the worst first, and takes what adds and fits, until neither is left.
    /// Each step raises the utility or, at the same utility, shrinks the set, so this ends.
    fn improve(&mut self, offers: &[&Candidate], least: i64) -> Result<()> {
        let steps = offers
            .iter()
            .rev()
            .map(|offer| (offer, false))
            .chain(offers.iter().map(|offer| (offer, true)));
        let mut idle = 0;
        for (offer, is_taking) in steps.cycle() {
            idle += 1;
            let may_move =
                if is_taking { self.has_room(offer) } else { self.present[offer.client] };
            if may_move {
                let Some(gain) = self.gain(offer)? else { break };
                let is_better = if is_taking { gain > 0 } else { gain < least };
                if is_better {
                    self.toggle(offer);
                    idle = 0;
                }
            }
            if idle == 2 * offers.len() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// A utility for each mask.
    struct Table(Vec<u8>);

    impl Table {
        fn of(&self, present: &[bool], client: usize) -> f64 {
            let mask: usize = present.iter().positions(|&is| is).map(|own| 1 << own).sum();
            f64::from(self.0[mask | 1 << client]) - f64::from(self.0[mask & !(1 << client)])
        }
    }

    impl Sets for Table {
        fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
            Ok(Some(self.of(present, client)))
        }

        fn serve(self: Box<Self>, _: &[bool]) -> Result<Served> {
            Ok(Served::default())
        }
    }

    fn wanted(table: &mut Table, costs: &[i64], budget: i64) -> Vec<bool> {
        let offers = (0..)
            .zip(costs)
            .map(|(client, &cost)| Candidate { client, value: 1, cost })
            .collect_vec();
        let choices = choose(table, &offers, &vec![false; costs.len()], budget).unwrap();
        choices.iter().map(|choice| *choice == Choice::Wanted).collect()
    }

    #[test]
    fn substitutes_complements_and_a_large_offer_are_bought_as_by_hand() {
        // The second adds only 1 to the first, so the third takes its place.
        assert_eq!(
            wanted(&mut Table(vec![0, 9, 9, 10, 3, 12, 12, 13]), &[1, 1, 1], 2),
            [true, false, true]
        );
        assert_eq!(wanted(&mut Table(vec![0, 0, 0, 5]), &[1, 1], 2), [true, true]);
        assert_eq!(wanted(&mut Table(vec![0, 2, 9, 11]), &[1, 10], 10), [false, true]);
    }

    proptest! {
        #[test]
        fn no_single_change_betters_what_is_bought(
            utilities in vec(0..6_u8, 32), costs in vec(0..4_i64, 5), budget in 3..12_i64,
        ) {
            let table = &mut Table(utilities);
            let wanted = wanted(table, &costs, budget);
            let left = budget - costs.iter().zip(&wanted).map(|(cost, &is)| cost * i64::from(is)).sum::<i64>();
            prop_assert!(left >= 0);
            for client in (0..5).filter(|&client| wanted[client] || costs[client] <= left) {
                prop_assert_eq!(table.of(&wanted, client) > 0.0, wanted[client]);
            }
        }
    }
}
