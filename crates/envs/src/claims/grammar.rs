//! Finds the claims in a thought. Plans, wishes, questions and whatever is not understood are
//! passed over: a claim that is missed costs less than one that was never made.

use super::words::{Word, sentences};
use super::{Claim, Effect, Fact, Relation, Thing};
use crate::grid::{Direction, Point};

/// The longest list of directions. The limit keeps the search linear in the thought's length.
const MAX_LIST: usize = 8;

const PLAYER: Word = Word::Thing(Thing::Player);

pub(super) fn claims(thought: &str) -> Vec<Claim> {
    let mut claims = Vec::new();
    for sentence in sentences(thought) {
        let mut reader = Reader(&sentence);
        let mut opens_clause = true;
        while let Some(&word) = reader.0.first() {
            let found = (reader.attempt(Reader::what_a_move_does))
                .or_else(|| reader.attempt(Reader::whether_i_can_move))
                .or_else(|| reader.attempt(Reader::place_then_thing))
                .or_else(|| reader.attempt(|reader| reader.thing_then_places(opens_clause)));
            opens_clause = found.is_none() && is_joint(word);
            match (found, word) {
                (Some(found), _) => claims.extend(found),
                (None, Word::If | Word::Unreal) => break,
                // "I don't think that ...": the scope of this negation is anyone's guess.
                (None, Word::Not) => while reader.next().is_some_and(|word| word != Word::Comma) {},
                // "Go up, ...": this direction is a plan, and must not open a list.
                (None, Word::Move) => {
                    reader.next();
                    reader.direction();
                }
                (None, _) => _ = reader.next(),
            }
        }
    }
    claims
}

fn is_joint(word: Word) -> bool {
    matches!(word, Word::And | Word::Or | Word::Comma)
}

/// What is said of a thing, before the thing is known.
#[derive(Clone, Copy)]
enum Place {
    At(Point),
    Lies(Relation, Thing),
}

impl Place {
    /// `None` for "I am on the left" and the like, which compare a thing with itself.
    fn of(self, thing: Thing, denied: bool) -> Option<Claim> {
        let fact = match self {
            Self::At(point) => Fact::At(thing, point),
            Self::Lies(_, anchor) if anchor == thing => return None,
            Self::Lies(relation, anchor) => Fact::Lies(thing, relation, anchor),
        };
        Some(Claim { fact, denied })
    }
}

/// The rest of a sentence. A rule that fails may leave it anywhere; `attempt` winds it back.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a [Word]);

impl Reader<'_> {
    /// "The box is above me and left of the target", "there is no wall to my left", "box at (1, 2)".
    fn thing_then_places(&mut self, opens_clause: bool) -> Option<Vec<Claim>> {
        let exists = self.eat_all(&[Word::There, Word::Is]);
        let none = self.eat(Word::Not);
        let thing = self.thing()?;
        let mut claims = Vec::new();
        if let Some(point) = self.attempt(Self::point) {
            claims.extend(Place::At(point).of(thing, none));
            while let Some(point) = self.attempt(|reader| reader.joint().and(reader.bare_point())) {
                claims.extend(Place::At(point).of(thing, none));
            }
        }
        // Without a verb, "push the box left of the target" would be taken for a claim.
        let has_verb = self.eat(Word::Is) || exists;
        if has_verb || (opens_clause && claims.is_empty()) {
            let mut denied = false;
            let mut joint = Some(Word::And);
            let mut ahead = *self;
            while joint.is_some() {
                // A negation carries over "or", as in "not above me or below me".
                denied = ahead.eat(Word::Not) || (denied && joint == Some(Word::Or));
                let Some(places) = ahead.places() else { break };
                claims.extend(places.iter().filter_map(|place| place.of(thing, denied != none)));
                *self = ahead;
                joint = ahead.joint();
            }
        }
        (!claims.is_empty()).then_some(claims)
    }

    /// "Above me is a wall", "(1, 2) is not a target".
    fn place_then_thing(&mut self) -> Option<Vec<Claim>> {
        let places = self.places()?;
        self.eat(Word::There);
        self.expect(Word::Is)?;
        let denied = self.eat(Word::Not);
        let thing = self.thing()?;
        Some(places.iter().filter_map(|place| place.of(thing, denied)).collect())
    }

    fn places(&mut self) -> Option<Vec<Place>> {
        if let Some(point) = self.attempt(Self::point) {
            return Some(vec![Place::At(point)]);
        }
        let on = self.eat(Word::At);
        let relation = match self.0.first()? {
            Word::Thing(_) if on => Relation::On,
            Word::SameRow => Relation::SameRow,
            Word::SameColumn => Relation::SameColumn,
            _ => return self.sides(on),
        };
        if relation != Relation::On {
            self.next();
            self.expect(Word::Of)?;
        }
        Some(vec![Place::Lies(relation, self.thing()?)])
    }

    /// "two steps above and to the left of the box", "on my right".
    fn sides(&mut self, on: bool) -> Option<Vec<Place>> {
        let mut mine = false;
        let relations = self.list(|reader| {
            let adjacent = reader.eat(Word::Adjacent);
            let in_line = reader.eat(Word::InLine) || adjacent;
            let distance = reader.distance().or(adjacent.then_some(1));
            let _ = reader.eat(Word::To) || reader.eat(Word::At);
            mine |= reader.eat(Word::My);
            Some(Relation::Toward { direction: reader.direction()?, distance, in_line })
        })?;
        let named = self.attempt(|reader| {
            reader.eat(Word::Of);
            reader.thing()
        });
        // "The box is below" is seen from the player; "on the left" may mean of the grid.
        let implied = mine || (!on && self.0.first().is_none_or(|&word| is_joint(word)));
        let anchor = named.or(implied.then_some(Thing::Player))?;
        Some(relations.into_iter().map(|relation| Place::Lies(relation, anchor)).collect())
    }

    /// "Up and left are blocked", "if I move down, I push the box onto the target".
    fn what_a_move_does(&mut self) -> Option<Vec<Claim>> {
        let supposed = self.eat_all(&[Word::If, PLAYER]);
        let neither = self.eat(Word::Not);
        let start = self.0;
        let directions = self.list(|reader| {
            let _ = reader.eat(Word::Move) || reader.eat(Word::Push);
            reader.eat(Word::To);
            reader.direction()
        })?;
        // "Go down, up is blocked" is two clauses; a list has an "and" or an "or".
        let listed = &start[..start.len() - self.0.len()];
        if directions.len() > 1 && !listed.contains(&Word::And) && !listed.contains(&Word::Or) {
            return None;
        }
        if supposed {
            self.eat(Word::Comma);
            self.eat(Word::Unreal);
            let _ = self.eat(PLAYER) || self.eat(Word::It);
        }
        let will = self.eat(Word::Will);
        let mut denied = neither != self.eat(Word::Not);
        let is = self.eat(Word::Is);
        denied ^= self.eat(Word::Not);

        let verb = self.next()?;
        let effect = match verb {
            Word::Blocked | Word::Free => {
                denied ^= verb == Word::Free;
                Some(Effect::Blocked)
            }
            Word::Hit => {
                let obstacle = self.thing().filter(|thing| thing.is_obstacle())?;
                let met = |&direction| {
                    let side = Relation::Toward { direction, distance: None, in_line: true };
                    Place::Lies(side, Thing::Player).of(obstacle, denied)
                };
                return directions.iter().map(met).collect();
            }
            Word::Move if !is && self.eat(PLAYER) => {
                let point = self.attempt(|reader| reader.expect(Word::To).and(reader.point()));
                denied ^= point.is_none();
                Some(point.map_or(Effect::Blocked, |point| Effect::Takes(Thing::Player, point)))
            }
            Word::Pushes => self.push()?,
            Word::Push | Word::Move if will || supposed => self.push()?,
            _ => return None,
        };
        let claim = |&direction| {
            let fact = Fact::Move(direction, effect.unwrap_or(Effect::Pushes(direction)));
            Claim { fact, denied }
        };
        Some(directions.iter().map(claim).collect())
    }

    /// What follows "pushes". The inner `None` is a push with no more said of it.
    fn push(&mut self) -> Option<Option<Effect>> {
        self.expect(Word::Thing(Thing::Box))?;
        let way = self.attempt(|reader| {
            reader.eat(Word::To);
            reader.direction()
        });
        if !(self.eat(Word::To) || self.eat(Word::At)) {
            return Some(way.map(Effect::Pushes));
        }
        match self.next()? {
            Word::Thing(Thing::Target) => Some(Some(Effect::PushesOntoTarget)),
            Word::Point(point) => Some(Some(Effect::Takes(Thing::Box, point))),
            // "Into the wall" may mean up to it, or in vain.
            _ => None,
        }
    }

    /// "I can't move up or left".
    fn whether_i_can_move(&mut self) -> Option<Vec<Claim>> {
        self.eat(PLAYER);
        self.expect(Word::Can)?;
        let denied = !self.eat(Word::Not);
        self.expect(Word::Move)?;
        let directions = self.list(|reader| {
            reader.eat(Word::To);
            reader.direction().filter(|_| reader.0.first() != Some(&Word::Is))
        })?;
        // "I can move up and left" may be a route, of which only the first step is now.
        let count = if denied { 1 } else { MAX_LIST };
        let claim = |&direction| Claim { fact: Fact::Move(direction, Effect::Blocked), denied };
        Some(directions.iter().take(count).map(claim).collect())
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while items.len() < MAX_LIST
            && let Some(next) = self.attempt(|reader| reader.joint().and_then(|_| item(reader)))
        {
            items.push(next);
        }
        Some(items)
    }

    /// "and", "or" or a comma. Of ", or", the second word is returned.
    fn joint(&mut self) -> Option<Word> {
        let comma = self.eat(Word::Comma).then_some(Word::Comma);
        [Word::And, Word::Or].into_iter().find(|&word| self.eat(word)).or(comma)
    }

    fn point(&mut self) -> Option<Point> {
        self.eat(Word::At);
        self.take(|word| if let Word::Point(point) = word { Some(point) } else { None })
    }

    /// A point that goes on a list, and does not open a clause of its own.
    fn bare_point(&mut self) -> Option<Point> {
        self.point().filter(|_| self.0.first() != Some(&Word::Is))
    }

    fn thing(&mut self) -> Option<Thing> {
        self.take(|word| if let Word::Thing(thing) = word { Some(thing) } else { None })
    }

    fn direction(&mut self) -> Option<Direction> {
        self.take(|word| if let Word::Direction(way) = word { Some(way) } else { None })
    }

    fn distance(&mut self) -> Option<i32> {
        self.take(|word| if let Word::Distance(count) = word { Some(count) } else { None })
    }

    fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let found = rule(&mut ahead)?;
        *self = ahead;
        Some(found)
    }

    fn take<T>(&mut self, pick: impl FnOnce(Word) -> Option<T>) -> Option<T> {
        self.attempt(|reader| pick(reader.next()?))
    }

    fn expect(&mut self, word: Word) -> Option<()> {
        self.eat(word).then_some(())
    }

    fn eat(&mut self, word: Word) -> bool {
        self.eat_all(&[word])
    }

    fn eat_all(&mut self, words: &[Word]) -> bool {
        self.0.strip_prefix(words).map(|rest| self.0 = rest).is_some()
    }

    fn next(&mut self) -> Option<Word> {
        self.0.split_off_first().copied()
    }
}
