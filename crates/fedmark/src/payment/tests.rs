//! The rule worked by hand, and the guarantees of the paper's section 4.

use proptest::prelude::*;

use super::*;

const POLICY: Policy = Policy { budget: 10_000, ..Policy::DEFAULT };

fn offer(value: f64, cost: i64) -> Terms {
    Terms { value: fixed(value), cost, ..Terms::default() }
}

fn settle(policy: Policy, offers: &[(f64, i64)]) -> Vec<(Outcome, i64)> {
    let terms: Vec<Terms> = offers.iter().map(|&(value, cost)| offer(value, cost)).collect();
    awards(&policy, &terms).iter().map(|award| (award.outcome, award.payment)).collect()
}

fn payments(policy: &Policy, terms: &[Terms]) -> Vec<i64> {
    awards(policy, terms).iter().map(|award| award.payment).collect()
}

#[test]
fn payments_match_the_rule_worked_by_hand() {
    use Outcome::*;
    let offers = [(0.3, 1000), (0.15, 0), (-0.1, 0), (0.05, 4000)];
    assert_eq!(settle(POLICY, &offers), [(Paid, 5720), (Paid, 3000), (NoValue, 0), (TooCostly, 0)]);

    // Scores of 29,720, 15,000 and 3,880 share the budget. The last would get less than it costs, and
    // what that frees goes to nobody.
    let dear = Policy { utility_price: Some(100_000), ..POLICY };
    assert_eq!(
        settle(dear, &offers),
        [(Paid, 6115), (Paid, 3086), (NoValue, 0), (BelowReserve, 0)]
    );
    let unreserved = Policy { reserve: false, ..dear };
    assert_eq!(
        settle(unreserved, &offers),
        [(Paid, 6115), (Paid, 3086), (NoValue, 0), (Paid, 798)]
    );
}

#[test]
fn an_overstated_cost_gains_nothing_by_crowding_out_a_rival() {
    let dear = Policy { utility_price: Some(100_000), reserve: false, ..POLICY };
    assert_eq!(settle(dear, &[(0.3, 0), (0.3, 9000)])[0].1, 5219);
    assert_eq!(
        settle(dear, &[(0.3, 1001), (0.3, 9000)]),
        [(Outcome::Paid, 5195), (Outcome::OverBudget, 0)]
    );
}

#[test]
fn the_first_rule_pays_what_it_always_did() {
    use Outcome::*;
    let first = Policy { version: Version::First, reserve: false, ..POLICY };
    let dear = Policy { utility_price: Some(100_000), reserve: true, ..first };
    let offers = [(0.3, 1000), (0.15, 0), (-0.1, 0), (0.05, 4000)];
    assert_eq!(
        settle(dear, &offers),
        [(Paid, 6645), (Paid, 3354), (NoValue, 0), (BelowReserve, 0)]
    );
    let tight = settle(first, &[(0.4, 6000), (0.5, 6000), (0.1, 2000), (1e-9, 0)]);
    assert_eq!(tight, [(OverBudget, 0), (Paid, 3320), (Paid, 440), (TooSmall, 0)]);
    let nothing = [offer(0.0, 0); 2];
    assert_eq!(payments(&Policy { mode: Mode::Royalty, ..first }, &nothing), [5000; 2]);
    assert_eq!(payments(&Policy { mode: Mode::Royalty, ..POLICY }, &nothing), [0; 2]);
}

#[test]
fn thirds_lose_no_minor_unit_to_fixed_point() {
    assert_eq!(payments(&POLICY, &[offer(1.0 / 12.0, 0), offer(3.0 / 12.0, 0)]), [2500, 7500]);
}

#[test]
fn unit_prices_give_the_paper_s_score_and_the_default_scales_by_worth() {
    let mut terms = Terms { sigma: fixed(0.04), privacy: 300_000, ..offer(0.5, 1000) };
    (terms.duplicate, terms.manipulation, terms.scarcity) = (100_000, 200_000, 400_000);
    let one = Some(10_000);
    let paper = Policy { utility_price: one, term_price: one, privacy_scale: MILLION, ..POLICY };
    // 0.5 − 0.75·0.04 − 0.28·0.1 − 0.2·0.3 − 0.75·0.2 + 0.25·0.4
    assert_eq!(payments(&paper, &[terms]), [3320]);
    // 0.47·(1 − 0.06 − 0.15 + 0.1) − 0.028
    assert_eq!(payments(&Policy { term_price: None, ..paper }, &[terms]), [3903]);
}

#[test]
fn each_kind_of_group_is_held_to_its_cap() {
    let policy = Policy { utility_price: Some(10_000), ..POLICY };
    let paid = |join: fn(Terms) -> Terms| {
        let [a, b, c] = [0.3, 0.1, -0.2].map(|value| join(offer(value, 0)));
        payments(&policy, &[a, b, c, offer(0.2, 0)])
    };
    assert_eq!(paid(|terms| terms), [3000, 1000, 0, 2000]);
    assert_eq!(paid(|terms| Terms { owner: Some(0), ..terms }), [1500, 500, 0, 2000]);
    assert_eq!(paid(|terms| Terms { sybils: Some(0), ..terms }), [2250, 750, 0, 2000]);
    assert_eq!(paid(|terms| Terms { ring: Some(0), ..terms }), [750, 250, 0, 2000]);
}

#[test]
fn the_defaults_pay_by_value_from_five_sellers_to_ten_thousand() {
    let policy = Policy { budget: 10_000_000, ..POLICY };
    for sellers in [5, 50, 1000, 10_000] {
        let terms = |i: i64| Terms {
            privacy: MILLION,
            scarcity: i % 2 * 100_000,
            ..offer((1 + i % 5) as f64 / (3 * sellers) as f64, policy.budget / (10 * sellers))
        };
        let paid = payments(&policy, &(0..sellers).map(terms).collect::<Vec<_>>());
        assert!(paid.iter().sum::<i64>() > policy.budget * 9 / 10, "{sellers}");
        assert!(paid.chunks(5).all(|five| five[0] > 0 && five.is_sorted()), "{sellers}");
    }
}

fn amount() -> impl Strategy<Value = i64> {
    (0..=15_u32).prop_flat_map(|digits| 0..=10_i64.pow(digits))
}

fn part() -> impl Strategy<Value = i64> {
    prop_oneof![Just(0), 0..=MILLION]
}

prop_compose! {
    fn client()(
        value in -ONE / 4..=ONE, sigma in 0..ONE / 10, cost in amount(), privacy in 0..10 * MILLION,
        [duplicate, manipulation, scarcity] in [part(), part(), part()],
    ) -> Terms {
        Terms { value, sigma, cost, privacy, duplicate, manipulation, scarcity, ..Terms::default() }
    }
}

/// All but the first may be barred, public or in groups.
fn market() -> impl Strategy<Value = Vec<Terms>> {
    let group = || prop::option::weighted(0.2, 1..4_usize);
    let standing = prop_oneof![
        8 => Just(Standing::ForSale), 1 => Just(Standing::Barred), 1 => Just(Standing::Public)
    ];
    let other = (client(), standing, [group(), group(), group()]).prop_map(
        |(terms, standing, [owner, sybils, ring])| Terms { standing, owner, sybils, ring, ..terms },
    );
    (client(), prop::collection::vec(other, 0..30))
        .prop_map(|(first, others)| [vec![first], others].concat())
}

prop_compose! {
    fn policy()(
        budget in amount(), utility_price in prop::option::of(amount()), reserve in any::<bool>(),
        term_price in prop::option::of(amount()), cost in 0..2 * MILLION, cost_floor in 0..100_i64,
    ) -> Policy {
        let weights = Weights { cost, ..Weights::PAPER };
        Policy { budget, utility_price, term_price, weights, cost_floor, reserve, ..POLICY }
    }
}

/// A budget that never binds, so that a payment is its score.
const AMPLE: Policy =
    Policy { budget: 1_000_000_000_000, utility_price: Some(1_000_000_000), ..POLICY };

proptest! {
    #[test]
    fn the_budget_and_the_caps_hold_and_the_selected_are_the_paid(policy in policy(), terms in market()) {
        let awards = awards(&policy, &terms);
        let paid = || awards.iter().zip(&terms).filter(|(award, _)| award.payment > 0);
        prop_assert!(paid().map(|(award, _)| award.payment).sum::<i64>() <= policy.budget);
        prop_assert!(paid().map(|(_, terms)| terms.cost).sum::<i64>() <= policy.budget);
        prop_assert!(paid().all(|(_, terms)| terms.value > 0 && terms.standing == Standing::ForSale));
        let ring = paid().filter(|(_, terms)| terms.ring == Some(1));
        prop_assert!(ring.map(|(award, _)| award.payment).sum::<i64>() <= policy.budget / 10);
        for a in &awards {
            prop_assert!(a.payment >= 0 && (a.payment > 0) == (a.outcome == Outcome::Paid));
            let less = a.uncertainty_penalty + a.cost_penalty + a.privacy_penalty + a.risk_penalty;
            prop_assert_eq!(a.score, a.worth - less + a.scarcity_bonus - a.group_discount);
        }
    }

    #[test]
    fn nobody_is_bought_at_a_loss_under_the_reserve_check(policy in policy(), terms in market()) {
        let paid = payments(&Policy { reserve: true, ..policy }, &terms);
        prop_assert!(paid.iter().zip(&terms).all(|(&paid, terms)| paid == 0 || paid >= terms.cost));
    }

    /// Each penalty is rounded alone, which can cost one minor unit.
    #[test]
    fn a_higher_lower_bound_never_pays_less(policy in policy(), mut terms in market()) {
        let policy = Policy { reserve: false, ..policy };
        let before = payments(&policy, &terms)[0];
        terms[0].sigma /= 2;
        prop_assert!(payments(&policy, &terms)[0] >= before - 1);
    }

    #[test]
    fn a_higher_value_never_pays_less(policy in policy(), mut terms in market(), more in 0..ONE) {
        let utility_price = policy.utility_price.or(Some(policy.budget));
        let policy = Policy { reserve: false, utility_price, ..policy };
        let before = payments(&policy, &terms)[0];
        terms[0].value += more;
        prop_assert!(payments(&policy, &terms)[0] >= before - 1);
    }

    #[test]
    fn overstating_privacy_or_drawing_risk_never_pays_more(
        policy in policy(), mut terms in market(), more in [part(), part(), part()],
    ) {
        let policy = Policy { reserve: false, ..policy };
        let before = payments(&policy, &terms)[0];
        terms[0].privacy += more[0];
        terms[0].duplicate += more[1];
        terms[0].manipulation += more[2];
        prop_assert!(payments(&policy, &terms)[0] <= before);
    }

    #[test]
    fn overstating_cost_never_pays_more(policy in policy(), mut terms in market(), more in amount()) {
        let before = payments(&policy, &terms)[0];
        terms[0].cost += more;
        prop_assert!(payments(&policy, &terms)[0] <= before);
    }

    #[test]
    fn a_seller_that_is_dropped_raises_nobody_s_pay(policy in policy(), mut terms in market()) {
        let before = payments(&Policy { reserve: false, ..policy }, &terms);
        terms[0].choice = Choice::AddsNothing;
        let after = payments(&Policy { reserve: true, ..policy }, &terms);
        prop_assert!(before.iter().zip(after).all(|(&was, is)| was == 0 || is <= was));
    }

    /// A deviation adds `gain` to the value. With probability `caught` the client is not bought, and
    /// otherwise it bears `risk`. Both losses are shares of what it would then have had.
    #[test]
    fn a_deviation_does_not_pay_once_its_expected_loss_reaches_its_gain(
        value in 0.01..0.5_f64, caught in 0.0..0.9_f64, risk in 0..=MILLION, part in 0.0..=1.0_f64,
    ) {
        let loss = caught + (1.0 - caught) * 0.75 * risk as f64 / 1e6;
        let gain = part * value * loss / (1.0 - loss);
        let deviant = Terms { manipulation: risk, ..offer(value + gain, 0) };
        let barred = Terms { choice: Choice::AddsNothing, ..deviant };
        let [honest, free, barred] = [offer(value, 0), deviant, barred].map(|t| payments(&AMPLE, &[t])[0]);
        prop_assert!((1.0 - caught) * free as f64 + caught * barred as f64 <= honest as f64 + 2.0);
    }

    /// Of k names, all but one are found with probability `recall`, and bear the duplicate penalty.
    #[test]
    fn a_split_does_not_pay_once_its_expected_penalty_reaches_what_it_adds(
        value in 0.01..0.5_f64, k in 2..20_usize, recall in 0.0..=1.0_f64, part in 0.0..=1.0_f64,
    ) {
        let loss = recall * 0.75 * (k - 1) as f64 / k as f64;
        let name = offer((value + part * value * loss / (1.0 - loss)) / k as f64, 0);
        let total = |duplicate| {
            let names = [vec![name], vec![Terms { duplicate, ..name }; k - 1]].concat();
            payments(&AMPLE, &names).iter().sum::<i64>() as f64
        };
        let honest = payments(&AMPLE, &[offer(value, 0)])[0] as f64;
        prop_assert!(recall * total(MILLION) + (1.0 - recall) * total(0) <= honest + 2.0 * k as f64);
    }

    #[test]
    fn one_owner_s_names_never_get_more_than_one_name(
        parts in prop::collection::vec((-0.2..0.3_f64, 0..100_000_000_i64), 2..20),
    ) {
        let name = |&(value, cost)| Terms { owner: Some(0), ..offer(value, cost) };
        let names: Vec<Terms> = parts.iter().map(name).collect();
        let whole = offer(parts.iter().map(|p| p.0).sum(), parts.iter().map(|p| p.1).sum());
        let rounding = 2 * names.len() as i64;
        // Under a reserve, one name could miss its cost where a cheap part of it does not.
        let rule = Policy { reserve: false, ..AMPLE };
        prop_assert!(payments(&rule, &names).iter().sum::<i64>() <= payments(&rule, &[whole])[0] + rounding);
    }

    #[test]
    fn no_recorded_number_makes_the_rule_overspend(
        [budget, price, weight, floor] in any::<[i64; 4]>(), rows in any::<Vec<[i64; 4]>>(),
    ) {
        let weights = Weights { uncertainty: weight, scarcity: weight, ..Weights::PAPER };
        let policy = Policy { budget, utility_price: Some(price), weights, privacy_scale: floor, ..POLICY };
        let terms = |&[value, sigma, cost, share]: &[i64; 4]| {
            Terms { value, sigma, cost, privacy: share, scarcity: share, owner: Some(0), ..Terms::default() }
        };
        let paid = payments(&policy, &rows.iter().map(terms).collect::<Vec<_>>());
        prop_assert!((0..=budget.max(0)).contains(&paid.iter().sum::<i64>()));
    }
}
