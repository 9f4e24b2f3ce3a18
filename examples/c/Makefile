# PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make, with PACKAGE=hal-static for the static library.
PACKAGE = hal

CPPFLAGS += $(shell pkg-config --cflags $(PACKAGE))
LDLIBS += $(shell pkg-config --libs $(PACKAGE))
# So that the programs find the shared library under any prefix.
LDFLAGS += -Wl,-rpath,$(shell pkg-config --variable=libdir hal)
CFLAGS += -std=c99 -Wall -Wextra -pedantic
CXXFLAGS += -std=c++17 -Wall -Wextra -pedantic

all: saxpy replay
