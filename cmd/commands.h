/* The commands that have a file of their own. Each takes the words after its name. */
#pragma once

int command_agent(char **words);
int command_images(char **words);
int command_homes(char **words);
int command_tools(char **words);
int command_doctor(char **words);
int command_start(char **words);
int command_exec(char **words);
int command_cp(char **words);
int command_mcp(char **words);
int command_diff(char **words);
int command_commit(char **words);
int command_apply(char **words);
int command_kept(char **words);
int command_ls(char **words);
int command_ps(char **words);
int command_extend(char **words);
int command_pause(char **words);
int command_unpause(char **words);
int command_stop(char **words);
