//! The state of one render, which is also the interpreter's host.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use davit_starlark::{Args, Error, Host, Module, Quoted, Result, Value, Vm, bail};
use davit_yaml::{Origin, Text};
use foldhash::HashMap;

use crate::annotation::Annotation;
use crate::cache::Key;
use crate::files::{Files, MarkedFile};
use crate::library::Scope;
use crate::sharing::Sharing;
use crate::template::{self, Builder, Dialect, Template};
use crate::{Cache, Options, modules};

/// `print` keeps this many bytes.
const PRINTED: usize = 64 << 10;

pub(crate) struct Session {
    pub(crate) files: Files,
    pub(crate) limits: davit_yaml::Limits,
    cache: Cache,
    /// The file behind each source number.
    pub(crate) sources: RefCell<HashMap<u32, MarkedFile>>,
    templates: RefCell<HashMap<(usize, Dialect), Arc<Template>>>,
    /// `None` while the file runs.
    modules: RefCell<HashMap<ModuleKey, Option<Rc<Module>>>>,
    scopes: Cell<usize>,
    fragments: Cell<usize>,
    pub(crate) sharing: Cell<Sharing>,
    pub(crate) annotations: RefCell<Vec<Rc<[Annotation]>>>,
    /// One for each file or function in progress that has template content.
    pub(crate) builders: RefCell<Vec<Builder>>,
    pub(crate) patterns: modules::Patterns,
    pub(crate) printed: RefCell<String>,
}

/// Where a file runs.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) scope: Rc<Scope>,
    pub(crate) file: usize,
    /// The directory that a leading `/` stands for.
    pub(crate) root: Rc<str>,
}

/// The scope's number, the file, and the address of the module that loads it, or 0 for any.
type ModuleKey = (usize, usize, usize);

struct Context {
    place: Place,
    template: Arc<Template>,
}

impl Session {
    pub(crate) fn new(files: Files, limits: davit_yaml::Limits, cache: Cache) -> Self {
        Self {
            files,
            limits,
            cache,
            sources: RefCell::default(),
            templates: RefCell::default(),
            modules: RefCell::default(),
            scopes: Cell::new(0),
            fragments: Cell::new(0),
            sharing: Cell::default(),
            annotations: RefCell::default(),
            builders: RefCell::default(),
            patterns: modules::Patterns::default(),
            printed: RefCell::default(),
        }
    }

    pub(crate) fn of(vm: &Vm) -> Result<&Self> {
        vm.host()
    }

    /// Gives a file a source number, so that errors can point into it.
    pub(crate) fn register(&self, file: MarkedFile) -> u32 {
        let source = self.cache.new_source();
        self.sources.borrow_mut().insert(source, file);
        source
    }

    pub(crate) fn new_scope(&self) -> usize {
        self.scopes.replace(self.scopes.get() + 1)
    }

    /// `file:line`
    pub(crate) fn locate(&self, origin: Origin) -> String {
        match self.sources.borrow().get(&origin.source) {
            Some(file) if origin.line > 0 => format!("{}:{}", file.path, origin.line),
            Some(file) => file.path.clone(),
            None => "a computed value".into(),
        }
    }

    pub(crate) fn template(&self, vm: &Vm, index: usize, options: &Options) -> Result<Arc<Template>> {
        let file = &self.files.all[index];
        let dialect = Dialect::new(file.file_type(), options);
        if let Some(template) = self.templates.borrow().get(&(index, dialect)) {
            return Ok(template.clone());
        }
        let key = Key { path: file.path.clone(), content: file.content.clone(), dialect, limits: self.limits.clone() };
        let template = match self.cache.get(&key).filter(|_| !file.secret) {
            Some(template) => {
                self.sources.borrow_mut().insert(template.source, file.clone());
                template
            }
            None => {
                let source = self.register(file.clone());
                let template = Arc::new(template::compile(vm, &file.content, dialect, source, &self.limits)?);
                if !file.secret {
                    self.cache.insert(key, &template);
                }
                template
            }
        };
        vm.charge_memory(template.bytes)?;
        self.templates.borrow_mut().insert((index, dialect), template.clone());
        Ok(template)
    }

    /// Runs a file. Returns what its top level built, and its globals if it has code.
    pub(crate) fn run(&self, vm: &Vm, place: Place) -> Result<(Builder, Option<Rc<Module>>)> {
        let template = self.template(vm, place.file, &place.scope.options)?;
        let Some(program) = template.program.clone() else { return Ok((Builder::of_static(&template), None)) };
        self.builders.borrow_mut().push(Builder::default());
        let module = vm.run(&program, Context { place, template });
        let builder = self.builders.borrow_mut().pop().unwrap_or_default();
        Ok((builder, Some(module?)))
    }

    pub(crate) fn count_fragment(&self) {
        self.fragments.set(self.fragments.get() + 1);
    }

    /// A loadable file's globals. ytt runs the file for each load; here it runs once in a scope, unless it makes
    /// fragments, which overlays can change.
    pub(crate) fn module(&self, vm: &Vm, place: Place, loader: Option<&Module>) -> Result<Option<Rc<Module>>> {
        let common = (place.scope.number, place.file, 0);
        let own = (common.0, common.1, loader.map_or(1, |loader| std::ptr::from_ref(loader).addr()));
        match [common, own].iter().find_map(|key| self.modules.borrow().get(key).cloned()) {
            Some(Some(module)) => return Ok(Some(module)),
            Some(None) => bail!("cycle in load graph"),
            None => self.modules.borrow_mut().insert(common, None),
        };
        let fragments = self.fragments.get();
        let result = self.run(vm, place).map(|(_, module)| module);
        let mut modules = self.modules.borrow_mut();
        modules.remove(&common);
        if let Ok(Some(module)) = &result {
            modules.insert(if fragments == self.fragments.get() { common } else { own }, Some(module.clone()));
        }
        result
    }
}

impl Place {
    /// Like [`Place::resolve`], and `@library:path` is a file of a private library.
    fn resolve_module(&self, vm: &Vm, path: &str) -> Result<Self> {
        let Some((library, path)) = path.strip_prefix('@').and_then(|rest| rest.split_once(':')) else {
            return self.resolve(vm, path);
        };
        let inside = Self { root: self.private_library(vm, library)?, ..self.clone() };
        inside.resolve(vm, &format!("/{}", path.strip_prefix('/').unwrap_or(path)))
    }

    /// The file that `path`, written in this file, names.
    pub(crate) fn resolve(&self, vm: &Vm, path: &str) -> Result<Self> {
        let files = &Session::of(vm)?.files;
        vm.charge_scan(path.len())?;
        let file = match path.strip_prefix('/') {
            Some(path) => files.find(&self.root, path),
            None => files.find(files.all[self.file].directory(), path),
        };
        let missing = || {
            Error::new(format!("expected to find file '{}', but did not", Quoted(path))).with_hint(
                "a path starts at this file's directory, or with '/' at the top; the file must be among the inputs",
            )
        };
        Ok(Self { file: file.ok_or_else(missing)?, ..self.clone() })
    }

    /// The directory of a library in the `_ytt_lib` beside this file.
    pub(crate) fn private_library(&self, vm: &Vm, name: &str) -> Result<Rc<str>> {
        let files = &Session::of(vm)?.files;
        let directory = format!("{}{}/{name}/", files.all[self.file].directory(), crate::files::PRIVATE);
        vm.charge_steps(files.all.len() + name.len())?;
        if !files.all.iter().any(|file| file.path.starts_with(&directory)) {
            let error = Error::new(format!("could not find private library '{}'", Quoted(name)));
            return Err(error.with_hint("a library is a directory in the '_ytt_lib' beside this file"));
        }
        Ok(directory.into())
    }
}

fn context(module: &Module) -> Result<&Context> {
    module.context().ok_or_else(|| Error::new("the module is not a template"))
}

impl Host for Session {
    fn load(&self, vm: &Vm, from: &Module, path: &Text, name: &Text) -> Result<Value> {
        let (loader, from, path) = (from, &context(from)?.place, path.to_string_lossy());
        let found = || {
            if let Some(module) = path.strip_prefix("@ytt:") {
                return Ok(Some(modules::load(vm, module, from)?).filter(|_| module.as_bytes() == name.as_bytes()));
            }
            let place = from.resolve_module(vm, &path)?;
            if !self.files.all[place.file].is_module() {
                let error = Error::new("expected a library file");
                return Err(error.with_hint("a library file's name ends with '.lib.yml', '.lib.txt' or '.star'"));
            }
            Ok(self.module(vm, place, Some(loader))?.and_then(|module| module.export(name)))
        };
        found()
            .map_err(|error| error.within(format_args!("cannot load {}", Quoted(&path))))?
            .ok_or_else(|| Error::new(format!("load: name {} not found in module {}", Quoted(name), Quoted(&path))))
    }

    fn hook(&self, vm: &Vm, module: &Module, id: u32, args: Args) -> Result<()> {
        let Context { place, template } = context(module)?;
        match self.builders.borrow_mut().last_mut() {
            Some(builder) => builder.run(vm, template, id, args, &place.scope.options),
            None => bail!("template content outside a template"),
        }
    }

    fn begin(&self, group: u8) {
        self.builders.borrow_mut().push(Builder::for_function(group));
    }

    fn end(&self, vm: &Vm) -> Result<Value> {
        self.count_fragment();
        self.builders.borrow_mut().pop().unwrap_or_default().into_value(vm)
    }

    fn print(&self, _: &Vm, text: &Text) -> Result<()> {
        let mut printed = self.printed.borrow_mut();
        if printed.len() < PRINTED {
            *printed += &format!("{}\n", Quoted(text));
        }
        Ok(())
    }
}
