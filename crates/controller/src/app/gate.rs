//! Holds a run back until what it needs is there, and arranges to be woken then.

use super::run::Run;
use crate::dependencies::{self, Graph};
use crate::failure::Failure;
use crate::lock;
use crate::status::{State, Waiting};

impl Run<'_> {
    /// Whether no deploy has yet been tried for this spec.
    pub fn is_undecided(&self) -> bool {
        match &self.verdict.state {
            State::Succeeded(_) => false,
            State::Failed(failure) => dependencies::FAILURES.contains(&&*failure.reason),
            _ => true,
        }
    }

    pub async fn await_dependencies(&mut self) -> Result<Option<Waiting>, Failure> {
        // Listed before it looks, so that no change falls in between.
        lock(&self.context.awaiting_dependencies).insert(self.key.clone());
        let unmet = Graph(self.context).unmet(&self.app).await;
        self.memory.is_blocked = !matches!(unmet, Ok(None));
        if !self.memory.is_blocked {
            lock(&self.context.awaiting_dependencies).remove(self.key);
        }
        unmet
    }

    /// What a deletion is waiting for, in one line.
    pub async fn await_dependents(&mut self) -> Result<Option<String>, Failure> {
        let dependents = Graph(self.context).obstacle_to_deletion(&self.app).await?;
        self.memory.is_blocked = dependents.is_some();
        Ok(dependents)
    }

    /// Has a CRD wake the App, if the lack of it is all that is wrong.
    pub fn await_kinds(&mut self, error: &davit_deploy::Error) {
        let groups: Vec<_> = error.unserved_kinds().into_iter().map(|kind| kind.group).collect();
        if !groups.is_empty() {
            self.memory.is_blocked = true;
            lock(&self.context.awaited_groups).insert(self.key.clone(), groups);
        }
    }
}
