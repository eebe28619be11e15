// Makes a library a Python module, whose import runs some Python with the module as `module`.
// The few parts of CPython's stable ABI that this takes are declared here, so it needs no Python.h.
#pragma once

namespace ks::extension {

struct Object;

struct Slot {
    int kind;
    void* value;
};

struct Definition {  // a PyModuleDef
    long references = 1;
    void* reserved[4] = {};
    const char *name, *doc = nullptr;
    long state_size = 0;
    void* methods = nullptr;
    Slot* slots;
    void* collection[3] = {};

    Definition(const char* name, Slot* slots) : name(name), slots(slots) {}
};

#pragma GCC visibility push(default)
extern "C" {
Object* PyModuleDef_Init(Definition*);
Object* PyEval_GetBuiltins();
Object* Py_BuildValue(const char* format, ...);
Object* Py_CompileString(const char* text, const char* file, int start);
Object* PyEval_EvalCode(Object* code, Object* globals, Object* locals);
void Py_DecRef(Object*);
}
#pragma GCC visibility pop

template <const unsigned char* text>
int execute(Object* module) {
    constexpr int statements = 257;
    Object* scope = Py_BuildValue("{sOsO}", "module", module, "__builtins__", PyEval_GetBuiltins());
    Object* code = scope ? Py_CompileString((const char*)text, "<ksc>", statements) : nullptr;
    Object* done = code ? PyEval_EvalCode(code, scope, scope) : nullptr;
    Py_DecRef(scope), Py_DecRef(code), Py_DecRef(done);
    return done ? 0 : -1;
}

template <const unsigned char* text>
Object* define(const char* name) {
    constexpr int on_execution = 2;
    static Slot slots[] = {{on_execution, (void*)execute<text>}, {}};
    static Definition definition(name, slots);
    return PyModuleDef_Init(&definition);
}

}  // namespace ks::extension

#define KS_EXTENSION(initialiser, name, text)                     \
    extern "C" [[gnu::visibility("default")]] void* initialiser() { \
        return ks::extension::define<text>(name);                 \
    }
