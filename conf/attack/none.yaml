# Nobody attacks.
{}
