//! This machine, as a place to run repros: its sandbox, toolkits and cards.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::Context as _;
use serde::Serialize;
use warpdiff_cuda::{Toolkit, Toolkits};
use warpdiff_sandbox::Sandbox;

use crate::child::{Card, Children};
use crate::setup::{default_targets, default_toolkit};
use crate::sweep::cores;
use crate::turns::Turns;

/// A build for each default target, and the reference's.
const WARM_COMPILERS: usize = 8;
/// With a card, the older targets' PTX is also compiled apart, for the JIT.
const WARM_COMPILERS_WITH_CARD: usize = 12;
/// One for each shape of a usual sweep, and some to read the other targets' PTX meanwhile.
const WARM_EMULATORS: usize = 12;

#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct MachineOptions {
    /// Run submitted code with no sandbox. It can then read your files and reach the network
    #[arg(long)]
    pub unsafe_no_sandbox: bool,
    /// Never download a toolkit, a library or a Python package
    #[arg(long, env = "WARPDIFF_NO_FETCH", value_parser = clap::builder::FalseyValueParser::new())]
    pub no_fetch: bool,
}

pub struct Machine {
    pub(crate) children: Children,
    pub(crate) may_fetch: bool,
    /// Asking takes a process and the driver's start-up, so it waits until a card is wanted.
    cards: OnceLock<Result<Vec<Card>, String>>,
    /// Whose turn it is on the card.
    pub(crate) turns: Turns,
}

#[derive(Clone, Debug, Serialize)]
pub struct MachineInfo {
    pub cards: Vec<CardInfo>,
    pub toolkits: Vec<String>,
    /// The `sm` numbers that each toolkit knows.
    pub targets: BTreeMap<String, Vec<u32>>,
    /// Those of a repro that names none.
    pub default_targets: Vec<u32>,
    pub environments: warpdiff_protocol::Environments,
}

#[derive(Clone, Debug, Serialize)]
pub struct CardInfo {
    pub name: String,
    pub sm: u32,
    pub driver: String,
}

impl Machine {
    /// For a worker: it fetches a toolkit if it has none, or none that runs on its card.
    pub fn start(options: &MachineOptions) -> anyhow::Result<Self> {
        let machine = Self::open(options)?;
        let installed = Toolkits::discover();
        match installed.lacking(machine.card().ok()).map(|release| machine.fetch(release)) {
            Some(Err(why)) if installed.all().is_empty() => anyhow::bail!(why),
            Some(Err(why)) => tracing::warn!("no installed toolkit runs on the card, and {why}"),
            _ => {}
        }
        Ok(machine)
    }

    /// Fetches nothing yet. Children are this very program, so its `main` must call [`crate::child_main`].
    pub fn open(options: &MachineOptions) -> anyhow::Result<Self> {
        let sandbox = if options.unsafe_no_sandbox {
            Sandbox::unconfined()
        } else {
            Sandbox::confined().context("refusing to run submitted code (--unsafe-no-sandbox runs it unconfined)")?
        };
        let program = std::env::current_exe().context("could not find this program's own file")?;
        Ok(Self {
            children: Children::new(sandbox, program),
            may_fetch: !options.no_fetch,
            cards: OnceLock::new(),
            turns: Turns::default(),
        })
    }

    pub fn describe(&self) -> MachineInfo {
        let card = |card: &Card| CardInfo { name: card.name.clone(), sm: card.sm, driver: card.driver.clone() };
        let toolkits = Toolkits::discover();
        let name = |toolkit: &Toolkit| toolkit.version().to_string();
        let targets = |toolkit: &Toolkit| self.children.targets(toolkit).unwrap_or_default();
        let usual: Vec<Vec<u32>> = default_toolkit(&toolkits, self.card().ok()).map(targets).into_iter().collect();
        MachineInfo {
            targets: toolkits.all().iter().map(|toolkit| (name(toolkit), targets(toolkit))).collect(),
            default_targets: default_targets(&usual, self.card().ok().map(|card| card.sm)),
            cards: self.card().ok().map(card).into_iter().collect(),
            toolkits: toolkits.all().iter().map(name).collect(),
            environments: crate::environments::describe(),
        }
    }

    /// One machine for each card, or just this one where there is none.
    pub fn on_each_card(&self) -> Vec<Self> {
        let with = |cards| self.with_cards(cards);
        match self.cards() {
            Ok(cards) if !cards.is_empty() => cards.iter().map(|card| with(Ok(vec![card.clone()]))).collect(),
            none => vec![with(none.clone())],
        }
    }

    /// The same machine with no card, for that reason.
    pub(crate) fn without_card(&self, reason: &str) -> Self {
        self.with_cards(Err(reason.to_owned()))
    }

    fn with_cards(&self, cards: Result<Vec<Card>, String>) -> Self {
        Self { children: self.children.clone(), cards: cards.into(), turns: Turns::default(), ..*self }
    }

    /// Runs a known kernel on this machine's card, if it has one, and says what went wrong if anything did.
    pub fn check_card(&self) -> Result<(), String> {
        let _turn = self.turns.take();
        self.check_card_out_of_turn()
    }

    /// The same beside whichever sweep has the card, which may be why it fails.
    pub(crate) fn check_card_out_of_turn(&self) -> Result<(), String> {
        self.card().map_or(Ok(()), |card| self.children.check_card(card))
    }

    /// From now on, keeps children waiting for a usual sweep: compilers of the default toolkit, emulators, and
    /// contexts on every card. Call it before [`Self::on_each_card`], whose machines share them.
    pub fn keep_warm(&self) {
        let toolkit = default_toolkit(&Toolkits::discover(), self.card().ok()).cloned();
        let cards = self.cards().as_deref().unwrap_or_default();
        let compilers = if cards.is_empty() { WARM_COMPILERS } else { WARM_COMPILERS_WITH_CARD };
        self.children.keep_warm(toolkit.as_slice(), compilers.min(cores()), cards);
        self.children.keep_emulators_warm(WARM_EMULATORS.min(cores()));
    }

    fn cards(&self) -> &Result<Vec<Card>, String> {
        self.cards.get_or_init(|| self.children.cards())
    }

    /// The card that cells run on, or why there is none.
    pub(crate) fn card(&self) -> Result<&Card, String> {
        let cards = self.cards().as_ref().map_err(String::clone)?;
        cards.first().ok_or_else(|| "the driver lists no card".to_owned())
    }

    pub(crate) fn fetch(&self, version: &str) -> Result<Toolkit, String> {
        if !self.may_fetch {
            return Err(not_installed(version));
        }
        let fetched = Toolkits::fetch(version, &mut |line| eprintln!("{line}"));
        fetched.map_err(|why| format!("toolkit {version} could not be fetched: {why}"))
    }
}

pub fn not_installed(version: &str) -> String {
    format!("toolkit {version} is not installed; `warpdiff toolkit add {version}` fetches it")
}
