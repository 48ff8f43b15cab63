//! The operator's whole pipeline, as a command that gives each coalition's utility.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::{assist, delegate};
use crate::round::{Attribution, Corpus, Round, Served, Sets, Utility, checked_utilities};
use crate::settlement::Withheld;
use crate::system::{Dialogue, Shell};
use crate::types::Result;

const ROLE: &str = "the pipeline's command";

pub(super) struct Command {
    pub(super) command: String,
    pub(super) shell: Shell,
}

impl Utility for Command {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let dialogue = Rc::new(RefCell::new(Dialogue::new(ROLE, &self.command, &self.shell)));
        let asking = dialogue.clone();
        let Attribution { values, sets, .. } = Attribution::of_game(corpus, move |batch| {
            let coalitions = batch.into_iter().map(|coalition| coalition.members).collect();
            delegate(coalitions, |own| consult(&mut asking.borrow_mut(), corpus, own))
        })?;
        Ok(Attribution::new(values, Session { sets, dialogue }))
    }

    fn assist(&self, round: &Round) -> Result<()> {
        let corpus = Corpus::screen(round)?;
        let mut dialogue = Dialogue::new(ROLE, &self.command, &self.shell);
        assist(|own| consult(&mut dialogue, &corpus, own))
    }
}

/// Ends the command once the round is done with it.
struct Session<'a> {
    sets: Box<dyn Sets + 'a>,
    dialogue: Rc<RefCell<Dialogue>>,
}

impl Sets for Session<'_> {
    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
        self.sets.gain(present, client)
    }

    fn serve(self: Box<Self>, is_served: &[bool]) -> Result<Served> {
        let served = self.sets.serve(is_served)?;
        self.dialogue.borrow_mut().finish().map(|()| served)
    }
}

/// Speaks as `fedmark value` does, and also names the sellers and any passages to leave out.
fn consult(
    dialogue: &mut Dialogue,
    corpus: &Corpus,
    coalitions: &[Vec<usize>],
) -> Result<Vec<f64>> {
    #[derive(Deserialize)]
    struct Reply {
        utilities: Vec<f64>,
    }

    let clients = Vec::from_iter(corpus.round.clients.iter().map(|client| &client.id));
    let mut request = json!({ "coalitions": coalitions, "clients": clients });
    if !corpus.withheld.is_empty() {
        let place = |(client, own): &(usize, Withheld)| json!({ "client": clients[*client], "file": own.exhibit.file, "line": own.exhibit.line });
        request["withheld"] = corpus.withheld.iter().map(place).collect();
    }
    let reply: Reply = dialogue.ask(&request)?;
    checked_utilities(ROLE, coalitions.len(), reply.utilities)
}
