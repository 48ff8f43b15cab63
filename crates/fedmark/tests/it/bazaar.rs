//! A served market to test on, and a stranger who speaks to it knowing only what is documented.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Desk;

/// A running `fedmark serve`, which ends when this is dropped.
pub(crate) struct Service {
    child: Child,
    pub(crate) url: String,
}

impl Service {
    /// None if it ends before it listens.
    pub(crate) fn start(mut serve: Command) -> Option<Self> {
        let has_tls = serve.get_args().any(|word| word == "--tls-cert");
        let scheme = if has_tls { "https" } else { "http" };
        let child = serve.args(["--port", "0", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut service = Self { child, url: String::new() };
        let line = BufReader::new(service.child.stdout.take().unwrap()).lines().next()?.unwrap();
        service.url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().into();
        assert!(service.url.starts_with(&format!("{scheme}://127.0.0.1:")));
        Some(service)
    }

    /// The status and the body of the answer.
    pub(crate) fn call(&self, path: &str, authorization: &str, body: Option<&str>) -> (u16, Value) {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let (agent, url) = (config.build().new_agent(), format!("{}{path}", self.url));
        let response = match body {
            Some(body) => agent.post(url).content_type("application/json").send(body),
            None => agent.get(url).header("authorization", authorization).call(),
        };
        let mut response = response.unwrap();
        let body = response.body_mut().read_to_vec().unwrap();
        (response.status().as_u16(), serde_json::from_slice(&body).unwrap())
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        self.call(path, "", None).1
    }

    pub(crate) fn submit(&self, submission: &Value) -> (u16, Value) {
        self.call("/v1/submissions", "", Some(&submission.to_string()))
    }

    /// The hash that names a round.
    pub(crate) fn card(&self, round: usize) -> String {
        hash("card", &entry(&self.get(&format!("/v1/rounds/{round}/card")))["data"]["body"])
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The sample market's first round, open and served from the folder `l`.
pub(crate) struct Bazaar {
    pub(crate) service: Service,
    pub(crate) desk: Desk,
}

impl Deref for Bazaar {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

pub(crate) const OPEN: &str = "open l m round.auditor=auditor.pub --key operator.key";
pub(crate) const SERVE: &str = "serve l --key operator.key";
pub(crate) const CLOSE: &str = "close l --key operator.key";

impl Bazaar {
    pub(crate) fn new(settings: &str, flags: &str) -> Self {
        let desk = Desk::new();
        desk.json("init m");
        desk.json("keygen operator.key");
        desk.json("keygen auditor.key");
        desk.json(&format!("{OPEN} {settings}"));
        Self { service: Service::start(desk.command(&format!("{SERVE} {flags}"))).unwrap(), desk }
    }

    /// A settled round in which a copier came before its source.
    pub(crate) fn settled(settings: &str) -> (Self, Value) {
        let bazaar = Self::new(settings, "");
        for (client, file) in
            [("copycat", "copycat.txt"), ("harbour", "harbour.txt"), ("bakery", "bakery.csv")]
        {
            bazaar.json(&format!("keygen {client}.key"));
            bazaar.json(&bazaar.by(client, &format!("submit m/sellers/{file} --client {client}")));
        }
        let result = bazaar.json(CLOSE);
        (bazaar, result)
    }

    /// `line` with the service's address after its first word, and `who`'s key.
    pub(crate) fn by(&self, who: &str, line: &str) -> String {
        let (job, rest) = line.split_once(' ').unwrap_or((line, ""));
        format!("{job} {} {rest} --key {who}.key", self.service.url)
    }
}

pub(crate) fn entry(receipt: &Value) -> Value {
    serde_json::from_str(receipt["entry"].as_str().unwrap()).unwrap()
}

pub(crate) fn canonical(value: &Value) -> String {
    serde_json_canonicalizer::to_string(value).unwrap()
}

fn labelled(purpose: &str, value: &Value) -> String {
    format!("fedmark/v1/{purpose}\n{}", canonical(value))
}

pub(crate) fn hash(purpose: &str, value: &Value) -> String {
    hex::encode(Sha256::digest(labelled(purpose, value)))
}

/// Whoever holds a key, and signs with none of fedmark's code.
pub(crate) struct Stranger(pub(crate) SigningKey);

impl Stranger {
    pub(crate) fn named(name: &str) -> Self {
        Self(SigningKey::from_bytes(&Sha256::digest(name).into()))
    }

    pub(crate) fn with_key(desk: &Desk, file: &str) -> Self {
        let seed = hex::FromHex::from_hex(desk.read(file).split_whitespace().nth(1).unwrap());
        Self(SigningKey::from_bytes(&seed.unwrap()))
    }

    pub(crate) fn key(&self) -> String {
        hex::encode(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, purpose: &str, body: Value) -> Value {
        let signature = hex::encode(self.0.sign(labelled(purpose, &body).as_bytes()).to_bytes());
        json!({"body": body, "key": self.key(), "signature": signature})
    }

    pub(crate) fn submission(&self, card: &str, client: &str, passages: &str) -> Value {
        let salt = hash("any", &json!([client, passages]));
        let commitment =
            hash("payload", &json!([salt, client, hex::encode(Sha256::digest(passages))]));
        let manifest = json!({
            "card": card, "client": client, "artifact": "corpus", "type": "retrieval",
            "commitment": commitment, "cost": 0, "privacy": 0, "licence": null,
        });
        let payload = json!({"salt": salt, "passages": passages});
        json!({"manifest": self.sign("manifest", manifest), "payload": payload})
    }

    pub(crate) fn read(&self, service: &Service, path: &str) -> (u16, Value) {
        let head = service.get("/v1/head");
        let origin = head["checkpoint"].as_str().unwrap().lines().next();
        let time = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let signed = self.sign("read", json!({"origin": origin, "path": path, "time": time}));
        let signature = signed["signature"].as_str().unwrap();
        service.call(path, &format!("Fedmark {}.{time}.{signature}", self.key()), None)
    }
}
