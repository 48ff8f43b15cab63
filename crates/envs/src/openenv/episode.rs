//! An episode on a server: its messages as text, rewards and success.

use std::collections::BTreeMap;
use std::sync::Arc;

use files::{Row, field};
use serde_json::{Value, json};

use super::connection::{Connection, nonsense, refusal};
use super::fields::{absent, number, shown};
use super::{Doubts, Settings};
use crate::error::excerpt;
use crate::questions::rows::text;
use crate::{Env, Error, Step, Tool};

pub(super) struct Episode {
    connection: Connection,
    settings: Arc<Settings>,
    doubts: Arc<Doubts>,
    /// The server's last observation.
    state: String,
    /// Why the last action was not taken, if it was not.
    complaint: Option<String>,
    tools: Vec<Tool>,
    metrics: BTreeMap<String, f64>,
    /// Known once the episode is over.
    success: Option<bool>,
}

impl Episode {
    pub(super) fn reset(
        connection: Connection,
        settings: Arc<Settings>,
        doubts: Arc<Doubts>,
        arguments: Row,
    ) -> Result<Self, Error> {
        let (state, complaint, tools, metrics, success) = Default::default();
        let mut episode =
            Self { connection, settings, doubts, state, complaint, tools, metrics, success };
        let reply = episode.connection.ask("reset", arguments.into())?;
        episode.begin(&reply).map_err(|error| episode.connection.placed(error))?;
        if episode.settings.tools {
            let reply = episode.connection.ask("step", json!({"type": "list_tools"}))?;
            episode.tools = listed_tools(&reply).map_err(|e| episode.connection.placed(e))?;
        }
        Ok(episode)
    }

    fn begin(&mut self, reply: &Value) -> Result<(), Error> {
        let seen = Seen::read(reply)?;
        if seen.done {
            return Err(nonsense("the episode is done as soon as it is reset"));
        }
        self.record(&seen.fields);
        self.state = shown(&seen.fields, &self.settings)?;
        Ok(())
    }

    fn record(&mut self, fields: &Row) {
        self.doubts.unseen.cross_off(fields, &self.settings);
        for name in &self.settings.metric_fields {
            self.metrics.extend(field(fields, name).and_then(number).map(|it| (name.clone(), it)));
        }
    }

    /// The action's fields, or what to tell the model about its text.
    fn payload(&self, action: &str) -> Result<Value, &'static str> {
        let object = || serde_json::from_str::<Value>(action).ok().filter(Value::is_object);
        match (self.settings.tools, self.settings.action_field.as_str()) {
            (true, _) => {
                let call = object().filter(|call| call["name"].is_string());
                let call = call.ok_or(r#"write a call as {"name": …, "arguments": {…}}"#)?;
                let arguments = call.get("arguments").cloned().unwrap_or(json!({}));
                Ok(json!({"type": "call_tool", "tool_name": call["name"], "arguments": arguments}))
            }
            (false, "") => object().ok_or("write the action as a JSON object"),
            (false, name) => Ok(json!({name: action})),
        }
    }

    /// An action that makes no sense is the model's doing, and the episode goes on.
    fn reject(&mut self, why: &str) -> Step {
        self.complaint = Some(format!("That action is not valid: {why}."));
        Step::running(0.0, false)
    }

    /// OpenEnv ends the session when it cannot put its objection to an action into JSON, as when
    /// the action's own validator raises `ValueError`. To leave such episodes out would drop only
    /// failures, and raise the score.
    fn forfeit(&mut self, payload: &Value, data: &Value) -> Step {
        self.doubts.fatal_action.get_or_init(|| {
            format!(
                "an action that ends its session counts as a failure, and `{}` did: \
                 {}; if the action is valid, fix the server",
                excerpt(&payload.to_string()),
                excerpt(&text(&data["message"]))
            )
        });
        self.success = Some(false);
        Step { effective: false, ..Step::ended(0.0, false) }
    }

    fn take(&mut self, payload: &Value, reply: &Value) -> Result<Step, Error> {
        let data = &reply["data"];
        match data["code"].as_str().filter(|_| reply["type"] == "error") {
            Some("VALIDATION_ERROR") => {
                return Ok(self.reject(&invalid_action(payload, data, &self.settings)?));
            }
            Some("SESSION_ERROR") => return Ok(self.forfeit(payload, data)),
            _ => (),
        }
        let Seen { fields, reward, done } = Seen::read(reply)?;
        self.record(&fields);
        let state = match tool_result(&fields).filter(|_| self.settings.tools) {
            Some(result) => result,
            // The model never reads an episode's last observation.
            None if done => shown(&fields, &self.settings).unwrap_or_default(),
            None => shown(&fields, &self.settings)?,
        };
        let effective = state != self.state;
        (self.state, self.complaint) = (state, None);
        if !done {
            return Ok(Step::running(reward, effective));
        }
        let success = match &self.settings.success_field {
            None => reward >= self.settings.success_reward,
            Some(name) => match field(&fields, name).and_then(number) {
                Some(flag) => flag >= 1.0,
                None => return Err(absent("flag or number", name, &fields, "success_field")),
            },
        };
        self.success = Some(success);
        Ok(Step::ended(reward, success))
    }
}

impl Env for Episode {
    fn instructions(&self) -> String {
        self.settings.instructions.clone()
    }

    fn observation(&self) -> String {
        match &self.complaint {
            Some(complaint) if self.settings.tools => complaint.clone(),
            Some(complaint) => format!("{complaint}\n{}", self.state),
            None => self.state.clone(),
        }
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if let Some(success) = self.success {
            return Ok(Step::too_late(success));
        }
        let payload = match self.payload(action) {
            Ok(payload) => payload,
            Err(why) => return Ok(self.reject(why)),
        };
        let reply = self.connection.ask("step", payload.clone())?;
        self.take(&payload, &reply).map_err(|error| self.connection.placed(error))
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(self.settings.actions.clone()).filter(|actions| !actions.is_empty())
    }

    fn tools(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        self.metrics.clone().into_iter().collect()
    }
}

/// An `observation` message.
struct Seen {
    fields: Row,
    reward: f64,
    done: bool,
}

impl Seen {
    fn read(reply: &Value) -> Result<Self, Error> {
        let data = &reply["data"];
        let seen = || {
            let mut fields = data["observation"].as_object()?.clone();
            // Some versions send the metadata only beside the observation.
            if let Some(metadata) = data.get("metadata") {
                fields.entry("metadata").or_insert_with(|| metadata.clone());
            }
            let reward = if data["reward"].is_null() { 0.0 } else { number(&data["reward"])? };
            let done = !data["done"].is_null() && data["done"].as_bool()?;
            (reply["type"] == "observation").then_some(Self { fields, reward, done })
        };
        seen().ok_or_else(|| refusal(reply))
    }
}

/// What the server found wrong with the model's text. If it objects to any field but the one that
/// holds that text, the settings are at fault and not the model.
fn invalid_action(payload: &Value, data: &Value, settings: &Settings) -> Result<String, Error> {
    let faults = data["errors"].as_array().map_or(&[][..], Vec::as_slice);
    let describe = |fault: &Value| format!("{}: {}", text(&fault["loc"][0]), text(&fault["msg"]));
    let said = match faults {
        [] => excerpt(&text(&data["message"])),
        _ => excerpt(&faults.iter().map(describe).collect::<Vec<_>>().join("; ")),
    };
    if faults.iter().any(|fault| is_server_s(fault, payload)) {
        let detail = format!("{said}; the error is not about the action, so fix the environment");
        return Err(Error::remote("server error", detail));
    }
    let name = &settings.action_field;
    let is_elsewhere = |fault: &Value| {
        fault["type"] == "extra_forbidden" || fault["loc"][0].as_str().is_some_and(|it| it != name)
    };
    if !settings.tools && !name.is_empty() && faults.iter().any(is_elsewhere) {
        let detail = format!("{said}; set `action_field` to the field that takes the model's text");
        return Err(Error::remote("action refused", detail));
    }
    Ok(said)
}

/// Whether an objection is to something that we did not send. OpenEnv reports an observation that
/// the environment built wrongly with the same code as an invalid action.
fn is_server_s(fault: &Value, payload: &Value) -> bool {
    let (Some(name), Some(input)) = (fault["loc"][0].as_str(), fault.get("input")) else {
        return false;
    };
    // For a missing field, the input is the object that lacks it.
    let is_sent = |name: &str| payload.get(name).is_some();
    let lacks = |fields: &Row| fault["type"] == "missing" && fields.keys().all(|it| is_sent(it));
    !is_sent(name) && !input.as_object().is_some_and(lacks)
}

fn listed_tools(reply: &Value) -> Result<Vec<Tool>, Error> {
    let tool = |tool: &Value| {
        let schema = Some(&tool["input_schema"]).filter(|schema| schema.is_object())?;
        let description = tool["description"].as_str().unwrap_or_default();
        Some(Tool::new(tool["name"].as_str()?, description, schema.clone()))
    };
    let listed = reply["data"]["observation"]["tools"].as_array().filter(|all| !all.is_empty());
    listed.and_then(|all| all.iter().map(tool).collect()).ok_or_else(|| {
        let said = excerpt(&reply["data"].to_string());
        Error::remote("server has no tools", format!("it answered `{said}`; set `tools = false`"))
    })
}

/// What a tool returned, or how it failed; `None` if this is not a tool's observation.
fn tool_result(fields: &Row) -> Option<String> {
    fields.get("tool_name")?;
    if let Some(error) = field(fields, "error.message") {
        return Some(format!("Error: {}", text(error)));
    }
    let parts = field(fields, "result.content").and_then(Value::as_array);
    let texts =
        parts.map(|parts| Vec::from_iter(parts.iter().filter_map(|it| it["text"].as_str())));
    texts
        .map(|texts| texts.join("\n"))
        .or(field(fields, "result").map(text))
        .or(Some(String::new()))
}
