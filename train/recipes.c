#include "train/recipes.h"

#include "train/commands.h"

static const Recipe recipes[] = {
#include "recipes.inc"
};

const Recipe *recipe_find(const char *name) {
    Nearest nearest = {.word = name};
    for (int i = 0; i < TAPER_LENGTH(recipes); i++) {
        if (!strcmp(recipes[i].name, name)) return &recipes[i];
        nearest_consider(&nearest, recipes[i].name);
    }
    return FAIL("there is no recipe \"%s\"; did you mean %s? \"taper recipes\" lists them", name,
                nearest.best);
}

int command_recipes(const Arguments *arguments) {
    if (arguments->count == 1) {
        const Recipe *recipe = recipe_find(arguments->words[0]);
        if (recipe) fputs(recipe->text, stdout);
        return recipe ? EXIT_SUCCESS : EXIT_USAGE;
    }
    for (int i = 0; i < TAPER_LENGTH(recipes); i++) {
        const char *summary = recipes[i].text + strspn(recipes[i].text, "# ");
        printf("%-14s %.*s\n", recipes[i].name, (int)strcspn(summary, "\n"), summary);
    }
    return EXIT_SUCCESS;
}
